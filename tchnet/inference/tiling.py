"""Run a model over pictures of any size, in batches of tiles."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.transforms.v2.functional import resize

from ..layers.basic import FILL, STRIDE


class Tiling(NamedTuple):
    """Tiles of at most `size` pixels that start on multiples of `unit`, and see `margin` past what they own."""

    size: int
    margin: int
    unit: int
    fixed: bool = False  # every tile is padded to `size`

    @classmethod
    def of(cls, model: Any) -> list["Tiling"]:
        """Down the picture, and across it."""
        if size := getattr(model, "tile_size", None):
            sides = size if isinstance(size, tuple) else (size, size)
            return [cls(side, min(32, side // 4), STRIDE, fixed=True) for side in sides]
        if size := getattr(model, "max_tile", None):
            return [cls(size, 16, 32)] * 2
        return [cls(1536, 128, 64)] * 2  # a convolutional model then sees one sampling grid


class Span(NamedTuple):
    """Along one axis: a tile sees pixels `start:stop`, and owns the output for `own_start:own_stop`."""

    start: int
    stop: int
    own_start: int
    own_stop: int

    def cells(self, origin: int = 0) -> slice:
        return slice(math.ceil((self.own_start - origin) / STRIDE), math.ceil((self.own_stop - origin) / STRIDE))


def spans(length: int, tiling: Tiling) -> list[Span]:
    """Cover `length` pixels with tiles whose owned parts are disjoint. Unless fixed, they are as small as can be."""
    if length <= tiling.size:
        return [Span(0, length, 0, length)]
    unit = tiling.unit
    total, size, overlap = math.ceil(length / unit), tiling.size // unit, math.ceil(2 * tiling.margin / unit)
    number = math.ceil((total - overlap) / (size - overlap))
    if not tiling.fixed:
        size = math.ceil((total - overlap) / number) + overlap
    starts = [i * (total - size) // (number - 1) * unit for i in range(number)]
    cuts = [0, *((a + size * unit + b) // (2 * STRIDE) * STRIDE for a, b in itertools.pairwise(starts)), length]
    return [Span(start, min(start + size * unit, length), a, b) for start, a, b in zip(starts, cuts, cuts[1:])]


def working_size(size: Sequence[int], scale: float) -> list[int]:
    return [max(1, round(side * scale)) for side in size]


def weights_like(model: Any) -> Tensor:
    """A tensor with the device and type that the model's input needs."""
    tensors = itertools.chain(model.buffers(), model.parameters())  # the normalisation's come first
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))


def run_tiled(model: Any, pictures: Sequence[Tensor], scales: Sequence[float], sizes: bool = False) -> list[Tensor]:
    """For each (3,H,W) uint8 picture at its scale, the float32 density (1,rows,columns) on the CPU.

    With `sizes`, a second channel holds head sizes. Tiles of one shape share a batch, whichever picture they are from.
    The caller sets eval mode and turns gradients off.
    """
    (down, across), like = Tiling.of(model), weights_like(model)
    maps, groups = [], dict[tuple[int, ...], list[tuple[Tensor, Tensor, Span, Span]]]()
    for picture, scale in zip(pictures, scales, strict=True):
        picture = resize(picture.to(like.device), working_size(picture.shape[1:], scale))
        maps.append(like.new_empty(1 + sizes, *(-(-side // STRIDE) for side in picture.shape[1:]), dtype=torch.float32))
        for y, x in itertools.product(spans(picture.shape[1], down), spans(picture.shape[2], across)):
            tile = picture[:, y.start : y.stop, x.start : x.stop]
            shape = (down.size, across.size) if down.fixed else tile.shape[1:]
            groups.setdefault(shape, []).append((tile, maps[-1], y, x))
    for (height, width), batch in _batches(groups, like.device):
        tiles = [tile.to(like.dtype).div_(255) for tile, *_ in batch]
        if down.fixed:
            tiles = [F.pad(tile, (0, width - tile.shape[2], 0, height - tile.shape[1]), value=FILL) for tile in tiles]
        images = (torch.stack(tiles) if tiles[1:] else tiles[0][None]).contiguous(memory_format=torch.channels_last)
        outputs = torch.cat(model.density_and_sizes(images), 1) if sizes else model(images)
        for (_, whole, y, x), output in zip(batch, outputs):
            whole[:, y.cells(), x.cells()] = output[:, y.cells(y.start), x.cells(x.start)]
    return [whole.cpu() for whole in maps]


def _batches(groups: dict[tuple[int, ...], list[Any]], device: torch.device) -> Iterator[tuple[Any, Sequence[Any]]]:
    """As many tiles together as stay in a CPU's cache, or as keep a GPU busy."""
    pixels = 3 * 256**2 if device.type == "cpu" else 8 * 1024**2
    for shape, tiles in groups.items():
        yield from ((shape, batch) for batch in itertools.batched(tiles, max(1, pixels // math.prod(shape))))
