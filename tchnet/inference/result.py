"""What `predict` returns."""

import io
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..io.outputs import valid_unicode
from ..layers.basic import STRIDE
from . import drawing
from .density import DensityGrid
from .tiling import working_size
from .zones import Zones, as_polygon


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The people in one picture. Positions are in pixels of the upright original.

    Attributes:
        count: The number of people.
        density: A 2-D map over the whole picture that sums to `count`. A cell is 8/`scale` pixels wide.
        scale: The working size over the original size.
        image: The upright RGB picture.
        source: The file that it came from, or the stream's address without its secrets.
        frame, time: For a video, the frame's number from 0 and its time in seconds; Unix time if `live`.
    """

    count: float
    density: Tensor
    scale: float
    image: Image.Image
    source: Path | str | None = None
    frame: int | None = None
    time: float | None = None
    live: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height."""
        return self.image.size

    @cached_property
    def grid(self) -> DensityGrid:
        """The density, laid over the original pixels."""
        width, height = (STRIDE * side / now for side, now in zip(self.size, working_size(self.size, self.scale)))
        return DensityGrid(self.density.numpy(), self.size, (width, height))

    def points(self) -> Tensor:
        """``round(count)`` head positions, as (N,2) x and y."""
        return torch.from_numpy(self.grid.points(round(self.count)))

    def count_in(self, region: Any) -> float:
        """The people in a polygon of (x, y) vertices, a box (left, top, right, bottom), or an (H,W) mask."""
        array = np.asarray(region.detach().cpu() if isinstance(region, Tensor) else region)
        could_be_polygon = array.ndim == 2 and array.shape[1] == 2 and len(array) >= 3 and array.dtype != bool
        if array.shape == self.size[::-1] and not (could_be_polygon and isinstance(region, list | tuple)):
            return self.grid.in_mask(array if array.dtype == bool else array != 0)
        if not could_be_polygon and array.shape != (4,):
            raise ValueError(
                f"A region is three or more (x, y) vertices, a box of four numbers or a mask of shape "
                f"{self.size[::-1]}, not {array.shape}."
            )
        return self.grid.in_polygons([as_polygon(array)])

    def overlay(
        self, *, opacity: float = 0.8, label: bool = True, points: bool = False, zones: Zones | None = None
    ) -> Image.Image:
        """The picture with a heat map on it; with the count in a corner, marks on heads, and zones, as asked."""
        picture = drawing.heat_map(self.image, self.grid, opacity)
        if points:
            drawing.mark_heads(picture, self.points().tolist())
        if zones:
            drawing.outline_zones(picture, zones.polygons(self.size), zones.count(self.grid))
        if label and min(self.size) >= 128:
            drawing.write(picture, f"count: {self.count:.0f}")
        return picture

    def to_dict(self, *, points: bool = False, zones: Zones | None = None) -> dict[str, Any]:
        """The command line's fields, rounded as it writes them."""
        row: dict[str, Any] = {"source": None if self.source is None else valid_unicode(self.source)}
        if self.frame is not None:
            row |= {"frame": self.frame, "time": None if self.time is None else round(self.time, 3)}
        if self.live and self.time:
            row["clock"] = datetime.fromtimestamp(self.time).astimezone().isoformat(timespec="milliseconds")
        row |= {"count": round(self.count, 2), "scale": round(self.scale, 4)}
        if zones:
            row["zones"] = {name: round(count, 2) for name, count in zones.count(self.grid).items()}
        return row | ({"points": self.points().double().round(decimals=1).tolist()} if points else {})

    def __repr__(self) -> str:
        return f"Result({', '.join(f'{k}={v!r}' for k, v in self.to_dict().items() if v is not None)})"

    def _repr_png_(self) -> bytes:
        (picture := self.overlay()).thumbnail((1024, 1024))
        picture.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()
