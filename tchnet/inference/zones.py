"""Named areas of a camera's view."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..datasets.label import reading, stated_size
from .density import DensityGrid


def as_polygon(region: Any) -> np.ndarray:
    """(N,2) vertices in pixels, from vertices or from a box's left, top, right and bottom."""
    vertices = np.asarray(region, np.float64)
    if vertices.shape == (4,):
        if (vertices[2:] < vertices[:2]).any():
            raise ValueError(f"A box is left, top, right and bottom, not {vertices.tolist()}.")
        vertices = vertices[[[0, 1], [2, 1], [2, 3], [0, 3]]]
    if vertices.ndim != 2 or vertices.shape[1] != 2 or len(vertices) < 3 or not np.isfinite(vertices).all():
        raise ValueError("A polygon is three or more finite (x, y) vertices.")
    if (np.abs(vertices - 0.5) < 0.6).all():
        raise ValueError("The region is in 0-1 coordinates. Give pixels: multiply by the picture's width and height.")
    return vertices


class Zones:
    """Areas to count apart.

    Args:
        regions: Each name's polygon or box; or (name, region) pairs, where a repeated name is its regions' union.
        size: The width and height of the picture that they were drawn on. They are scaled from it to any other.
    """

    def __init__(
        self, regions: Mapping[str, Any] | Sequence[tuple[str, Any]], size: tuple[float, float] | None = None
    ) -> None:
        self.size, self.regions = size, dict[str, list[np.ndarray]]()
        for name, region in regions.items() if isinstance(regions, Mapping) else regions:
            try:
                self.regions.setdefault(str(name), []).append(as_polygon(region))
            except (ValueError, TypeError) as error:
                raise ValueError(f"zone {name!r}: {error}") from error
        if not self.regions:
            raise ValueError("there are no zones. Draw polygons or rectangles.")

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a LabelMe file, or JSON of ``{name: polygon}``."""
        with reading(Path(path)):
            content = json.loads(Path(path).read_bytes())
            if not isinstance(content, dict):
                raise ValueError("expected a LabelMe file, or JSON of {name: polygon}.")
            if "shapes" not in content or not all(isinstance(shape, dict) for shape in content["shapes"]):
                return cls(content)
            shapes = [(s["label"], _outline(s)) for s in content["shapes"] if s.get("shape_type") != "point"]
            return cls(shapes, stated_size(content.get("imageWidth"), content.get("imageHeight")))

    def polygons(self, size: tuple[int, int]) -> dict[str, list[np.ndarray]]:
        """Each zone's polygons on a picture of this width and height."""
        factor = np.divide(size, self.size or size)
        scaled = {name: [polygon * factor for polygon in parts] for name, parts in self.regions.items()}
        for name, parts in scaled.items():
            if not any((polygon.min(0) < size).all() and (polygon.max(0) > 0).all() for polygon in parts):
                raise ValueError(f"The zone {name!r} lies outside the {size[0]}×{size[1]} picture.")
        return scaled

    def count(self, grid: DensityGrid) -> dict[str, float]:
        return {name: grid.in_polygons(parts) for name, parts in self.polygons(grid.size).items()}


def _outline(shape: dict[str, Any]) -> np.ndarray:
    points, kind = np.array(shape["points"], np.float64), shape.get("shape_type") or "polygon"
    if kind == "rectangle":
        return np.r_[points.min(0), points.max(0)]
    if kind not in ("polygon", "oriented_rectangle"):
        raise ValueError(f"{shape['label']!r} is a {kind}. A zone is a polygon or a rectangle.")
    return points
