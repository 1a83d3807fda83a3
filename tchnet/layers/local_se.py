"""Squeeze-and-excitation over a window."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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
        if torch.onnx.is_in_onnx_export():  # these operators keep ONNX Runtime in its fast memory layout
            return x * F.interpolate(self._excite(F.avg_pool2d(x, self.side)), scale_factor=self.side)
        squares = x.permute(0, 2, 3, 1).unflatten(2, (-1, self.side)).unflatten(1, (-1, self.side))  # (B,h,s,w,s,C)
        gate = self._excite(squares.mean(2).mean(3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous()
        return (squares * gate[:, :, None, :, None]).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
