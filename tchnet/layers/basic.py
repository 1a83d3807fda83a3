"""Small operations that the models share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STRIDE = 8  # pixels in the side of a density map's cell
FILL = 0.45  # the grey that pads a picture: about the mean colour, which the models pad with


def conv_bn_relu(in_channels: int, out_channels: int, kernel: int, dilation: int = 1) -> nn.Sequential:
    """A size-preserving convolution with BatchNorm and ReLU."""
    padding = dilation * (kernel // 2)
    conv = nn.Conv2d(in_channels, out_channels, kernel, padding=padding, dilation=dilation, bias=False)
    block = nn.Sequential(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))
    block.register_load_state_dict_post_hook(_fit_float16)
    return block


@torch.no_grad()
def _fit_float16(block: Any, _: object) -> None:
    """Scale down the channels whose variance would overflow in `half()`. The norm undoes it, so outputs stay."""
    conv, norm, _ = block
    if hasattr(norm, "running_var") and not norm.running_var.is_meta:
        factor = 0.5 ** (norm.running_var / 2**14).clamp_min(1).log2().div(2).ceil()
        conv.weight *= factor[:, None, None, None]
        norm.running_mean *= factor
        norm.running_var *= factor**2


def upsample(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (B,C,H,W) bilinearly to `size`."""
    return F.interpolate(x, size=tuple(size), mode="bilinear", align_corners=False)


def cut_squares(x: Tensor, side: int, fill: float = 0.0) -> Tensor:
    """Pad (B,C,H,W) with `fill` to whole squares, and cut it into (B,rows,columns,C,side,side)."""
    x = F.pad(x, (0, -x.shape[3] % side, 0, -x.shape[2] % side), value=fill)
    return x.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)


def pad_to_multiple(x: Tensor, step: int) -> Tensor:
    """Pad (B,C,H,W) with zeros at the right and bottom."""
    rows, columns = ((side + step - 1) // step * step - side for side in x.shape[2:])
    return F.pad(x, (0, columns, 0, rows))


def in_windows(run: Callable[[Tensor], list[Tensor]], x: Tensor, side: int) -> list[Tensor]:
    """Run a network that accepts only one size on squares of (B,C,H,W), and join each of its maps again."""
    squares = cut_squares(x, side)
    grids = (level.unflatten(0, squares.shape[:3]) for level in run(squares.flatten(0, 2)))
    return [grid.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3) for grid in grids]
