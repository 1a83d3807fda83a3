"""The two operations that the necks and heads share."""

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
