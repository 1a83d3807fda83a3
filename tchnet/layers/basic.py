"""Small operations that the models share."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn


def conv_bn_relu(in_channels: int, out_channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    """A size-preserving convolution with BatchNorm and ReLU."""
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=padding, dilation=dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def upsample(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (B,C,H,W) bilinearly to `size`."""
    return F.interpolate(x, size=tuple(size), mode="bilinear", align_corners=False)


def cut_squares(x: Tensor, side: int, fill: float = 0.0) -> Tensor:
    """Pad (B,C,H,W) with `fill` to whole squares, and cut it into (B,rows,columns,C,side,side)."""
    x = F.pad(x, (0, -x.shape[3] % side, 0, -x.shape[2] % side), value=fill)
    return x.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
