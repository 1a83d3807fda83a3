"""Run a model over a picture of any size, in bounded memory."""

import itertools
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from .images import to_tensor

STRIDE = 8
FILL = 0.45  # the grey that pads a small picture: about the mean colour, which the models pad with
FREE_TILE, FREE_MARGIN = 1536, 128  # for a model that takes any size
FIXED_MARGIN = 32  # for a model with a `tile_size`

Box = tuple[int, int, int, int]  # left, top, right, bottom


class Span(NamedTuple):
    """Along one axis: a tile sees pixels `start:stop`, and owns the output for `own_start:own_stop`."""

    start: int
    stop: int
    own_start: int
    own_stop: int


def spans(length: int, tile: int, margin: int, *, fixed: bool) -> list[Span]:
    """Cover `length` pixels with tiles of at most `tile`, whose owned parts are disjoint and `margin` from a cut.

    With `fixed`, every tile is full-sized and the last may overhang by less than a cell. Otherwise tiles are as
    small as their number allows and start on multiples of 64, so a convolutional model sees one sampling grid.
    """
    if length <= tile:
        return [Span(0, length, 0, length)]
    unit = STRIDE if fixed else 64
    total, size, overlap = math.ceil(length / unit), tile // unit, 2 * math.ceil(margin / unit)
    number = math.ceil((total - overlap) / (size - overlap))
    if not fixed:
        size = math.ceil((total - overlap) / number) + overlap
    starts = [i * (total - size) // (number - 1) for i in range(number)]
    cuts = [0, *((a + size + b) // 2 * unit for a, b in itertools.pairwise(starts)), length]
    return [Span(s * unit, min((s + size) * unit, length), a, b) for s, a, b in zip(starts, cuts, cuts[1:])]


class View:
    """A picture at a working scale. Only the regions asked for are ever resampled."""

    def __init__(self, image: Image.Image, scale: float) -> None:
        self.image = image
        self.width, self.height = (max(1, round(side * scale)) for side in image.size)

    def crop(self, box: Box) -> Tensor:
        """The (3,h,w) uint8 pixels of a box given in working pixels."""
        left, top, right, bottom = box
        if (self.width, self.height) == self.image.size:
            whole = box == (0, 0, self.width, self.height)
            return to_tensor(self.image if whole else self.image.crop(box))
        width, height = self.image.size
        source = (left * width / self.width, top * height / self.height)
        source_end = (right * width / self.width, bottom * height / self.height)
        size = (right - left, bottom - top)
        return to_tensor(self.image.resize(size, Image.Resampling.BILINEAR, (*source, *source_end)))


def density_map(model: nn.Module, view: View, region: Box | None = None) -> Tensor:
    """The model's (rows, columns) float32 density on the CPU, over the view or a region of it.

    The caller sets eval mode and turns gradients off.
    """
    left, top, right, bottom = region or (0, 0, view.width, view.height)
    fixed = getattr(model, "tile_size", None)
    tile, margin = (fixed, min(FIXED_MARGIN, fixed // 4)) if fixed else (FREE_TILE, FREE_MARGIN)
    rows, columns = (spans(length, tile, margin, fixed=bool(fixed)) for length in (bottom - top, right - left))
    like = next(model.parameters(), torch.empty(0))

    density = torch.empty(_cells(bottom - top), _cells(right - left))
    tiles = itertools.product(rows, columns)
    while batch := list(itertools.islice(tiles, batch_size(like.device, tile) if fixed else 1)):
        crops = [view.crop((left + x.start, top + y.start, left + x.stop, top + y.stop)) for y, x in batch]
        crops = [crop.to(like.device).to(like.dtype).div_(255) for crop in crops]
        images = torch.stack([_fill(crop, fixed) for crop in crops]) if fixed else crops[0][None]
        outputs = model(images.contiguous(memory_format=torch.channels_last)).float().cpu()
        for (y, x), output in zip(batch, outputs):
            density[_owned(y, 0), _owned(x, 0)] = output[0, _owned(y, y.start), _owned(x, x.start)]
    return density


def batch_size(device: torch.device, tile: int) -> int:
    """How many tiles to run together: what stays in a CPU's cache, or what keeps a GPU busy."""
    return max(1, (3 * 256**2 if device.type == "cpu" else 2048**2) // tile**2)


def _cells(pixels: int) -> int:
    return math.ceil(pixels / STRIDE)


def _owned(span: Span, origin: int) -> slice:
    return slice(_cells(span.own_start - origin), _cells(span.own_stop - origin))


def _fill(crop: Tensor, size: int) -> Tensor:
    return F.pad(crop, (0, size - crop.shape[2], 0, size - crop.shape[1]), value=FILL)
