"""Count with onnxruntime, NumPy and Pillow alone, under the library's scale rule.

tchnet export model.onnx
python count_onnx.py model.onnx photo.jpg
"""

import itertools
import json
import math
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

STRIDE, GREY = 8, 0.45


def spans(length: int, size: int, margin: int, unit: int, fixed: bool) -> list[tuple[slice, slice]]:
    """Along one axis, each tile's pixels, and the cells of its output that are kept."""
    total, room, overlap = math.ceil(length / unit), size // unit, math.ceil(2 * margin / unit)
    number = 1 if length <= size else math.ceil((total - overlap) / (room - overlap))
    room = room if fixed else math.ceil((total - overlap) / number) + overlap
    starts = [i * (total - room) // max(1, number - 1) * unit for i in range(number)]
    cuts = [0, *((a + room * unit + b) // (2 * STRIDE) for a, b in itertools.pairwise(starts)), -(-length // STRIDE)]
    return [
        (slice(start, start + room * unit), slice(first - start // STRIDE, last - start // STRIDE))
        for start, first, last in zip(starts, cuts, cuts[1:])
    ]


class Counter:
    def __init__(self, path: str) -> None:
        self.session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        settings = json.loads(self.session.get_modelmeta().custom_metadata_map["tchnet"])
        self.head_size, self.shape = settings["head_size"], self.session.get_inputs()[0].shape[2:]
        self.fixed = isinstance(self.shape[0], int)
        free = (settings["max_tile"], 16, 32, False) if settings["max_tile"] else (1536, 128, 64, False)
        self.tiling = [(side, min(32, side // 4), STRIDE, True) if self.fixed else free for side in self.shape]

    def cells(self, picture: Image.Image, scale: float) -> np.ndarray:
        """A row of every cell's people, and one of its head size if the model predicts that."""
        width, height = (max(1, round(side * scale)) for side in picture.size)
        image = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32).transpose(2, 0, 1)
        down, across = (spans(side, *tiling) for side, tiling in zip((height, width), self.tiling))
        parts = []
        for (y, rows), (x, columns) in itertools.product(down, across):
            tile = image[:, y, x] / 255
            if self.fixed:
                padding = [(0, 0), *((0, want - has) for want, has in zip(self.shape, tile.shape[1:]))]
                tile = np.pad(tile, padding, constant_values=GREY)
            parts.append(
                [output[0, 0, rows, columns].ravel() for output in self.session.run(None, {"image": tile[None]})]
            )
        return np.hstack(parts)

    def scale(self, picture: Image.Image) -> float:
        """The scale that brings the average head to `head_size`."""
        plain, side = min(1, 2048 / max(picture.size)), math.sqrt(picture.width * picture.height)
        if not self.head_size:
            return plain
        votes, people = 0.3 * math.log(plain), 0.3
        for scale, weight in ((min(2, max(0.5, 384 / side)), 1), (256 / side, min(1, side / 1024 - 1))):
            if weight > 0:
                density, sizes = self.cells(picture, scale)
                votes += weight * (density * np.log(scale * self.head_size / sizes)).sum()
                people += weight * density.sum()
        return min(math.exp(votes / people), 2, max(1, 2048 / side))

    def __call__(self, picture: Image.Image) -> float:
        picture = ImageOps.exif_transpose(picture).convert("RGB")
        return float(self.cells(picture, self.scale(picture))[0].sum())


if __name__ == "__main__":
    count = Counter(sys.argv[1])
    for path in sys.argv[2:]:
        print(f"{path}: {count(Image.open(path)):.1f}")
