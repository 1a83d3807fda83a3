"""What `predict` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from . import viz
from .density import DensityGrid
from .tiling import STRIDE, View


@dataclass(frozen=True, eq=False)
class Result:
    """The people in one picture. Positions are in pixels of the upright original.

    Attributes:
        count: The number of people.
        density: A 2-D map over the whole picture that sums to `count`. A cell is 8/`scale` pixels wide.
        scale: The working size over the original size.
        image: The upright RGB picture.
        source: The file that it came from, if any.
        frame, time: For a video, the frame's number from 0 and its time in seconds.
    """

    count: float
    density: Tensor = field(repr=False)
    scale: float
    image: Image.Image = field(repr=False)
    source: Path | None = None
    frame: int | None = None
    time: float | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height."""
        return self.image.size

    @cached_property
    def grid(self) -> DensityGrid:
        """The density, laid over the original pixels."""
        view, (width, height) = View(self.image, self.scale), self.size
        return DensityGrid(
            self.density.numpy(), self.size, (STRIDE * width / view.width, STRIDE * height / view.height)
        )

    def points(self) -> Tensor:
        """``round(count)`` head positions, as (N,2) x and y."""
        return torch.from_numpy(self.grid.points(round(self.count)))

    def count_in(self, region: Any) -> float:
        """The people in a polygon of three or more (x, y) vertices, or under the non-zero pixels of an (H,W) mask."""
        array = np.asarray(region.detach().cpu() if isinstance(region, Tensor) else region)
        could_be_polygon = array.ndim == 2 and array.shape[1] == 2 and len(array) >= 3 and array.dtype != bool
        if array.shape == self.size[::-1] and not (could_be_polygon and isinstance(region, list | tuple)):
            return self.grid.in_mask(array if array.dtype == bool else array != 0)
        if could_be_polygon and np.isfinite(array).all():
            return self.grid.in_polygon(array.astype(np.float64))
        raise ValueError(
            f"A region is three or more finite (x, y) vertices or a mask of shape {self.size[::-1]}, not {array.shape}."
        )

    def overlay(self, *, opacity: float = 0.8, label: bool = True) -> Image.Image:
        """The picture with a heat map on it, and with the count in a corner unless `label` is False."""
        return viz.overlay(self.image, self.grid, opacity, f"count: {self.count:.0f}" if label else "")
