"""Modules that merge a pyramid of feature maps into one map."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .basic import conv_bn_relu, upsample


class UpConv(nn.Module):
    """Bilinear upsampling to a given size, then a 3×3 convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)

    def forward(self, x: Tensor, size: Sequence[int]) -> Tensor:
        return self.conv(upsample(x, size))


class MFAM(nn.Module):
    """TCHNet's multi-granularity feature aggregation (equations 10-11).

    From the coarsest level down, ``merged = Conv3×3(up(merged)) + level``.

    Args:
        channels: Channels of each map, finest first.
        width: If given, each map is first projected to this many channels (1×1, BatchNorm, ReLU).

    Shape:
        A list of (B,C_i,H_i,W_i), finest first, to (B,out_channels,H_0,W_0).
    """

    def __init__(self, channels: Sequence[int], *, width: int | None = None) -> None:
        super().__init__()
        self.project = nn.ModuleList(conv_bn_relu(c, width, 1) if width else nn.Identity() for c in channels)
        widths = [width or c for c in channels]
        self.up = nn.ModuleList(UpConv(coarse, fine) for fine, coarse in pairwise(widths))
        self.out_channels = widths[0]

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        *levels, merged = (project(x) for project, x in zip(self.project, features, strict=True))
        for level, up in zip(reversed(levels), reversed(self.up)):
            merged = up(merged, level.shape[-2:]) + level
        return merged


class PFA(nn.Module):
    """CCTrans's pyramid feature aggregation: upsample each map, apply 3×3, BatchNorm and ReLU, and sum.

    Shape:
        A list of (B,C_i,H_i,W_i), finest first, to (B,width,H_0,W_0), or to `size` if that is given.
    """

    def __init__(self, channels: Sequence[int], *, width: int = 256) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv_bn_relu(c, width, 3) for c in channels)
        self.out_channels = width

    def forward(self, features: Sequence[Tensor], size: Sequence[int] | None = None) -> Tensor:
        size = size or features[0].shape[-2:]
        first, *rest = (conv(upsample(x, size)) for conv, x in zip(self.convs, features, strict=True))
        return sum(rest, first)
