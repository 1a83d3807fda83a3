"""Choose the scale at which to count a picture.

Heads must be neither huge nor packed closer than the map's cells. The model's own output tells which is the case,
so the rule needs nothing from a model but its density. The constants were set on validation pictures.
"""

import math

import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .tiling import STRIDE, View, density_map

_ORDINARY_PIXELS = 1024**2  # a picture over half as large again starts shrunk to this
_ENLARGED_PIXELS = 2048**2  # no picture is enlarged past this
_SMALL_PIXELS = 512**2  # a smaller picture that seems empty is enlarged, to make sure
_MOST_ZOOM = 1.75
_LEAST_ZOOM = 1.12  # enlarging by less is not worth it
_ROOMY = 0.2  # other people in the 24 px square around a typical person, at a good scale
_SHORT = 0.7  # the share of that scale which a shrunk picture gets
_SHARP = 0.9  # the least `_company` of validation pictures at their own size
_PATCHES, _PATCH, _CONTEXT = 3, 256, 32  # the closer looks at a shrunk picture: how many, and their pixels


def auto_scale(model: nn.Module, image: Image.Image) -> tuple[float, Tensor]:
    """The working scale for `image`, and the density at that scale."""
    area = image.width * image.height
    least = math.sqrt(_ORDINARY_PIXELS / area) if area > 1.5 * _ORDINARY_PIXELS else 1.0
    most = min(_MOST_ZOOM, max(1.0, math.sqrt(_ENLARGED_PIXELS / area)))

    glance = density_map(model, View(image, least / 2))  # a quarter of a pass
    wanted = min(most, _roomy_scale(glance, least / 2))
    scale = wanted if wanted > _LEAST_ZOOM * least else least
    while True:
        density = density_map(model, View(image, scale))
        if scale >= 1:
            break
        wanted = min(most, _roomy_scale(density, scale))
        if wanted < 1.4 * scale:  # too near to be worth a pass, unless there are people too small to have been seen
            wanted = _revealing_scale(model, image, scale, density)
        if wanted == scale:
            break
        scale = wanted

    if scale == least == 1:  # perhaps a crowd too fine for the glance, or even for this pass
        count, wanted = float(density.sum()), 1.0
        if count < 3 and area < _SMALL_PIXELS:
            wanted = most
        elif count > 2 * glance.sum():
            wanted = min(most, _roomy_scale(density, 1))
        if wanted > _LEAST_ZOOM:
            closer = density_map(model, View(image, wanted))
            if _clearly_more(float(closer.sum()), count):
                return wanted, closer

    if scale == least and _company(density) < _SHARP:  # perhaps a close-up: step back until the heads become dots
        for octave in (2, 4, 8):
            farther = glance if octave == 2 else density_map(model, View(image, least / octave))
            if _company(farther) >= _SHARP and farther.sum() > 0.6 * density.sum():
                return least / octave, farther
    return scale, density


def _clearly_more(after: float, before: float) -> bool:
    return after > 1.25 * before + 3


def _company(density: Tensor) -> float:
    """The people in the 24 px square around a typical person, that person included.

    It is 1 for sharp, separate dots, more in a packed crowd, and less where heads are too large to give dots.
    """
    around = F.avg_pool2d(F.pad(density, (1, 1, 1, 1))[None], 3, 1, divisor_override=1)[0]
    return float((around * density).sum() / (density.sum() + 1e-6))


def _roomy_scale(density: Tensor, scale: float) -> float:
    """A scale part of the way to spreading the crowd out to `_ROOMY`. The whole way would make its nearest heads huge.

    Enlarging adds no detail, so it goes only half way.
    """
    wanted = scale * math.sqrt(max(0.0, _company(density) - 1) / _ROOMY)
    return round(_SHORT * wanted if wanted < 1 else math.sqrt(wanted), 2)


def _revealing_scale(model: nn.Module, image: Image.Image, scale: float, density: Tensor) -> float:
    """Zoom in on the likeliest places by octaves, and return the last scale that found clearly more people."""
    best, patches = scale, [(density, 0.0, 0.0)]  # each is a map, and its corner in working pixels
    while scale < 1:
        zoom = 2.0 if scale < 0.4 else 1 / scale
        scale, side = min(1.0, scale * zoom), round(_PATCH / zoom / STRIDE)
        view, before, after, closer = View(image, scale), 0.0, 0.0, []
        for cells, left, top in patches:
            for row, column, rows, columns, count in _fullest(cells, side, _PATCHES // len(patches)):
                box = (left + column * STRIDE) * zoom, (top + row * STRIDE) * zoom, columns * zoom, rows * zoom
                closer.append(_look(model, view, *box))
                before, after = before + count, after + float(closer[-1][0].sum())
        best, patches = scale if _clearly_more(after, before) else best, closer
    return best


def _fullest(cells: Tensor, side: int, number: int) -> list[tuple[int, int, int, int, float]]:
    """The `number` fullest squares, which do not overlap: row, column, height and width in cells, and count."""
    rows, columns = (min(side, length) for length in cells.shape)
    sums = F.avg_pool2d(F.avg_pool2d(cells[None], (rows, 1), 1), (1, columns), 1)[0] * rows * columns
    found: list[tuple[int, int, int, int, float]] = []
    while len(found) < number and sums.max() >= 0:
        row, column = divmod(int(sums.argmax()), sums.shape[1])
        found.append((row, column, rows, columns, float(sums[row, column])))
        sums[max(0, row - rows + 1) : row + rows, max(0, column - columns + 1) : column + columns] = -1
    return found


def _look(model: nn.Module, view: View, x: float, y: float, columns: float, rows: float) -> tuple[Tensor, float, float]:
    """The density of so many cells from the point (x, y) of the view, computed with context, and its corner."""
    left, top = (min(int(at), side - 1) // STRIDE * STRIDE for at, side in ((x, view.width), (y, view.height)))
    width, height = round(columns) * STRIDE, round(rows) * STRIDE
    start = max(0, left - _CONTEXT), max(0, top - _CONTEXT)
    stop = min(view.width, left + width + _CONTEXT), min(view.height, top + height + _CONTEXT)
    cells = density_map(model, view, (*start, *stop))[(top - start[1]) // STRIDE :, (left - start[0]) // STRIDE :]
    return cells[: round(rows), : round(columns)], left, top
