"""The parts of a CMT block (Guo et al., CVPR 2022; equations 1-7 of TCHNet).

Maps are (B,C,H,W) throughout. In channels-last memory, every permute below is a view.
"""

import torch.nn.functional as F
from timm.layers import DropPath, LayerNorm2d
from torch import Tensor, nn

from .basic import upsample

Grid = tuple[int, int]


class ResidualDepthwise(nn.Module):
    """``DWConv3×3(x) + x``: the local perception unit (LPU, equation 1) and IRFFN's F (equation 4)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x) + x


class LMHSA(nn.Module):
    """Lightweight multi-head self-attention (equation 2), with keys and values on a grid `reduction` times coarser."""

    def __init__(self, channels: int, heads: int, reduction: int) -> None:
        super().__init__()
        self.heads = heads
        self.reduce = nn.Sequential()
        if reduction > 1:
            self.reduce.append(nn.Conv2d(channels, channels, reduction, stride=reduction, groups=channels))
            self.reduce.append(nn.BatchNorm2d(channels))
        self.q, self.k, self.v, self.proj = (nn.Conv2d(channels, channels, 1) for _ in range(4))

    def _split(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).flatten(1, 2).unflatten(2, (self.heads, -1)).transpose(1, 2)  # (B,heads,HW,d)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        """Attend over (B,C,H,W) with a (heads, queries, keys) position bias."""
        batch, channels, height, width = x.shape
        reduced = self.reduce(x)
        q, k, v = self._split(self.q(x)), self._split(self.k(reduced)), self._split(self.v(reduced))
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias[None].to(q.dtype))
        return self.proj(mixed.transpose(1, 2).reshape(batch, height, width, channels).permute(0, 3, 1, 2))


class IRFFN(nn.Sequential):
    """The inverted residual feed-forward network (equations 3-4)."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(channels, hidden, 1)
        self.act1 = nn.GELU()
        self.norm1 = nn.BatchNorm2d(hidden)
        self.local = ResidualDepthwise(hidden)
        self.act2 = nn.GELU()
        self.norm2 = nn.BatchNorm2d(hidden)
        self.project = nn.Conv2d(hidden, channels, 1)
        self.norm3 = nn.BatchNorm2d(channels)


class CMTBlock(nn.Module):
    """LPU, LMHSA and IRFFN (equations 5-7)."""

    def __init__(self, channels: int, heads: int, reduction: int, mlp_ratio: float, drop_path: float = 0.0) -> None:
        super().__init__()
        self.lpu = ResidualDepthwise(channels)
        self.norm1 = LayerNorm2d(channels, eps=1e-6)
        self.attn = LMHSA(channels, heads, reduction)
        self.norm2 = LayerNorm2d(channels, eps=1e-6)
        self.ffn = IRFFN(channels, int(channels * mlp_ratio))
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        x = self.lpu(x)
        x = x + self.drop_path(self.attn(self.norm1(x), bias))
        return x + self.drop_path(self.ffn(self.norm2(x)))


def resize_position_bias(table: Tensor, old: Grid, new: Grid, reduction: int) -> Tensor:
    """Resize a (heads, queries, keys) table from one query grid to another, over the key grid too."""
    if old == new:
        return table
    heads = len(table)
    for step in (reduction, 1):  # the keys, then the queries: each turn resizes the last axis and swaps the two
        grid = table.reshape(heads, -1, old[0] // step, old[1] // step)
        table = upsample(grid, (new[0] // step, new[1] // step)).flatten(2).transpose(1, 2)
    return table.contiguous()
