"""Squeeze-and-excitation over a window."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SQUARE = 64  # pixels


class LocalSE(nn.Module):
    """An EfficientNet-style squeeze-and-excitation layer whose gate sees 3×3 squares instead of the whole picture.

    A region's count then does not depend on the size of the picture or of the tile around it.

    Args:
        se: The timm layer whose weights it takes over.
        side: A square's side in this map's cells. It must divide the map's height and width.
    """

    def __init__(self, se: Any, side: int) -> None:
        super().__init__()
        self.conv_reduce, self.act1, self.conv_expand, self.gate = se.conv_reduce, se.act1, se.conv_expand, se.gate
        self.side = side

    def _excite(self, squares: Tensor) -> Tensor:
        window = F.avg_pool2d(squares if squares.is_cpu else squares.contiguous(), 3, 1, 1, count_include_pad=False)
        return self.gate(self.conv_expand(self.act1(self.conv_reduce(window))))

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # these operators take any size, and keep ONNX Runtime in its fast layout
            return x * F.interpolate(self._excite(F.avg_pool2d(x, self.side)), scale_factor=self.side)
        squares = x.permute(0, 2, 3, 1).unflatten(2, (-1, self.side)).unflatten(1, (-1, self.side))  # (B,h,s,w,s,C)
        gate = self._excite(squares.mean(2).mean(3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()
        return (squares * gate[:, :, None, :, None]).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


def localise_gates(net: nn.Module, probe: Callable[[], object]) -> None:
    """Replace the gates of `net`. `probe` runs it on a picture one square high, which gives each square's side."""
    gates = {m: name for name, m in net.named_modules() if hasattr(m, "conv_reduce") and hasattr(m, "conv_expand")}
    if not gates:
        raise ValueError("local_se needs a backbone with MobileNet's or EfficientNet's squeeze-and-excitation.")
    sides: dict[nn.Module, int] = {}
    for gate in gates:
        gate.register_forward_pre_hook(lambda module, args: sides.update({module: args[0].shape[2]}))
    probe()
    for gate, side in sides.items():
        net.set_submodule(gates[gate], LocalSE(gate, side))
