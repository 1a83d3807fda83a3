"""Draw a density map over its picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from .density import DensityGrid

_STOPS = (0.0, 0.12, 0.35, 0.65, 1.0)
_COLOURS = ((60, 20, 200, 0), (110, 30, 210, 70), (235, 40, 110, 190), (255, 140, 20, 235), (255, 250, 120, 255))
_PALETTE = np.stack([np.interp(np.linspace(0, 1, 256), _STOPS, channel) for channel in zip(*_COLOURS)], axis=1)
_FAINTEST_PEAK = 0.25  # people in a cell; below it the colours are not stretched, so an empty scene stays clear


def overlay(image: Image.Image, grid: DensityGrid, opacity: float = 0.8, label: str = "") -> Image.Image:
    """A copy of the RGB `image` with the density as a heat map, and `label` in a corner."""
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
    result.info = {}  # the original's location and camera do not belong in a picture made to be shared
    result.paste(heat.convert("RGB"), mask=alpha)
    if label and min(image.size) >= 128:
        size = max(12, min(image.size) // 24)
        font = ImageFont.load_default(size)
        draw = ImageDraw.Draw(result)
        draw.text((size // 2, size // 3), label, "white", font, stroke_width=max(1, size // 10), stroke_fill="black")
    return result
