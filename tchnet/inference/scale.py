"""The scale rule: count at the scale that brings the average head to the size that the model works best at.

The model measures the heads itself, in a coarse pass. Every step is continuous in the picture and its size.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tiling import run_tiled

MAX_ZOOM = 2.0
_LARGE = 2048  # pixels: no picture is enlarged past this square, and the plain scale shrinks a longer side to it
_COARSE, _THUMBNAIL = 384, 256  # the square root of the coarse pass's least area, and of the thumbnail's
_PRIOR = 0.3  # the plain scale's vote, in people


def choose_scales(model: Any, pictures: Sequence[Tensor]) -> list[float]:
    """The working scale of each (3,H,W) uint8 picture."""
    plain = [min(1.0, _LARGE / max(picture.shape[1:])) for picture in pictures]
    if not getattr(model, "head_size", None):
        return plain
    sides = [math.sqrt(picture.shape[1] * picture.shape[2]) for picture in pictures]
    passes = [(i, min(MAX_ZOOM, max(0.5, _COARSE / side)), 1.0) for i, side in enumerate(sides)]
    # A close-up's heads can be too large for half of a large picture. Its thumbnail's vote fades in with its size.
    passes += [(i, _THUMBNAIL / side, min(1, side / 1024 - 1)) for i, side in enumerate(sides) if side > 1024]
    maps = run_tiled(model, [pictures[i] for i, _, _ in passes], [scale for _, scale, _ in passes], sizes=True)
    votes = torch.tensor([[_PRIOR * math.log(scale), _PRIOR] for scale in plain], dtype=torch.float64)
    for (i, scale, weight), (density, sizes) in zip(passes, maps):
        votes[i] += weight * torch.stack([(density * torch.log(scale * model.head_size / sizes)).sum(), density.sum()])
    wanted = (votes[:, 0] / votes[:, 1]).nan_to_num().exp().tolist()
    return [min(scale, MAX_ZOOM, max(1.0, _LARGE / side)) for scale, side in zip(wanted, sides)]
