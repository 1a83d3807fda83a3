"""Modules that turn a merged feature map into a density map."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .basic import conv_bn_relu


class DilatedColumns(nn.Module):
    """Parallel columns, each a plain convolution and a dilated 3×3, concatenated and added to a shortcut.

    Args:
        in_channels: Channels of the input.
        width: Channels of one column.
        kernels: Size of each column's first convolution.
        dilations: Dilation of each column's second convolution.
        branches: The branches to keep, counted from 1. The shortcut follows the last column. None keeps all.

    Shape:
        (B,in_channels,H,W) to (B,out_channels,H,W). `out_channels` is `width` for each column kept, or
        for each column defined when only the shortcut is kept.
    """

    shortcut_kernel: int
    default_width: int

    def __init__(
        self,
        in_channels: int,
        *,
        width: int | None = None,
        kernels: Sequence[int] = (1, 3, 5),
        dilations: Sequence[int] = (1, 2, 3),
        branches: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        if len(kernels) != len(dilations) or any(kernel % 2 == 0 for kernel in kernels):
            raise ValueError(f"Give one odd kernel size for each dilation, not {kernels} for {dilations}.")
        width = width or self.default_width
        numbers = range(1, len(kernels) + 2)
        branches = numbers if branches is None else branches
        if not branches or not set(branches) <= set(numbers):
            raise ValueError(f"branches must be chosen from {list(numbers)}, not {list(branches)}.")
        self.columns = nn.ModuleList(
            nn.Sequential(conv_bn_relu(in_channels, width, kernel), conv_bn_relu(width, width, 3, dilation))
            for number, kernel, dilation in zip(numbers, kernels, dilations)
            if number in branches
        )
        self.out_channels = width * (len(self.columns) or len(kernels))
        self.shortcut = None
        if numbers[-1] in branches:
            self.shortcut = conv_bn_relu(in_channels, self.out_channels, self.shortcut_kernel)

    def forward(self, x: Tensor) -> Tensor:
        parts = [torch.cat([column(x) for column in self.columns], dim=1)] if self.columns else []
        if self.shortcut is not None:
            parts.append(self.shortcut(x))
        return sum(parts[1:], parts[0])


class MSRM(DilatedColumns):
    """TCHNet's multi-scale regression module (equations 12-14): ``Concat(M1(F), M2(F), M3(F)) + M4(F)``.

    M4 is a 3×3 shortcut, and a column is 64 wide by default. See `DilatedColumns` for the arguments.
    """

    shortcut_kernel = 3
    default_width = 64


class MDC(DilatedColumns):
    """CCTrans's multi-scale dilated convolution: MSRM with a 1×1 shortcut and 128-wide columns."""

    shortcut_kernel = 1
    default_width = 128


class DensityHead(nn.Module):
    """3×3, BatchNorm, ReLU, 1×1 and softplus: (B,C,H,W) to a positive (B,1,H,W) in people per cell."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.hidden = conv_bn_relu(in_channels, width, 3)
        self.weight = nn.Parameter(torch.randn(width, 1, 1) * 0.02)
        self.bias = nn.Parameter(torch.tensor([-3.0]))  # 0.05 people a cell, near a crowd's average

    def forward(self, x: Tensor) -> Tensor:
        # The 1×1 is a weighted sum so that autocast leaves it in float32: rounding here scales the whole count.
        return F.softplus((self.hidden(x).float() * self.weight).sum(1, keepdim=True) + self.bias)


class SizeHead(nn.Module):
    """1×1, ReLU and 1×1: (B,C,H,W) to the (B,1,H,W) size in pixels of the heads in each cell, from 0.3 to 900."""

    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Conv2d(in_channels, width, 1), nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return 16 * torch.exp(4 * torch.tanh(self.out(F.relu(self.hidden(x))).float() / 4))
