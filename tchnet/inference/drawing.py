"""Draw a density map, heads and zones over their picture."""

import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from ..io.outputs import printable
from .density import DensityGrid

_STOPS = (0.0, 0.12, 0.35, 0.65, 1.0)
_COLOURS = ((60, 20, 200, 0), (110, 30, 210, 70), (235, 40, 110, 190), (255, 140, 20, 235), (255, 250, 120, 255))
_PALETTE = np.stack([np.interp(np.linspace(0, 1, 256), _STOPS, channel) for channel in zip(*_COLOURS)], axis=1)
_FAINTEST_PEAK = 0.25  # people in a cell; below it the colours are not stretched, so an empty scene stays clear
_ZONE_COLOURS = ("cyan", "lime", "yellow", "orange", "white", "violet")


def heat_map(image: Image.Image, grid: DensityGrid, opacity: float) -> Image.Image:
    """A copy of the RGB `image` with the density as a heat map."""
    if not 0 <= opacity <= 1:
        raise ValueError(f"opacity must lie in [0,1], not {opacity}.")
    peak = max(_FAINTEST_PEAK, float(np.quantile(grid.cells, 0.998)))
    heat = Image.fromarray((np.sqrt(grid.cells / peak).clip(0, 1) * 255).astype(np.uint8))
    box = (0, 0, min(heat.width, image.width / grid.cell_size[0]), min(heat.height, image.height / grid.cell_size[1]))
    heat = heat.filter(ImageFilter.Kernel((3, 3), (0, 1, 0, 1, 12, 1, 0, 1, 0))) if min(heat.size) > 2 else heat
    heat = heat.resize(image.size, Image.Resampling.BICUBIC, box)
    alpha = heat.point((_PALETTE[:, 3] * opacity).astype(int).tolist())
    heat.putpalette(_PALETTE[:, :3].astype(np.uint8).tobytes())
    result = image.copy()
    result.paste(heat.convert("RGB"), mask=alpha)
    return result


def mark_heads(picture: Image.Image, points: Sequence[Sequence[float]]) -> None:
    draw, radius = ImageDraw.Draw(picture), max(2, min(picture.size) // 200)
    for point in points:
        draw.circle(point, radius, "lime", "black")


def outline_zones(picture: Image.Image, zones: dict[str, list[np.ndarray]], counts: dict[str, float]) -> None:
    draw, width = ImageDraw.Draw(picture), max(1, min(picture.size) // 250)
    for (name, polygons), colour in zip(zones.items(), itertools.cycle(_ZONE_COLOURS)):
        for polygon in polygons:
            draw.line([*map(tuple, polygon), tuple(polygon[0])], colour, width)
        write(picture, f"{printable(name)}: {counts[name]:.0f}", polygons[0].clip(0, picture.size).mean(0), colour)


def write(picture: Image.Image, text: str, centre: np.ndarray | None = None, colour: str = "white") -> None:
    """Write outlined text around a point, or in the corner."""
    size = max(12, min(picture.size) // 24)
    place, anchor = ((size // 2, size // 3), "la") if centre is None else (tuple(centre), "mm")
    font, outline = ImageFont.load_default(size), max(1, size // 10)
    ImageDraw.Draw(picture).text(place, text, colour, font, anchor, stroke_width=outline, stroke_fill="black")
