"""Count with onnxruntime, NumPy and Pillow alone.

    tchnet export model.onnx
    python examples/count_onnx.py model.onnx photo.jpg

The picture runs at its own size, as with `predict(..., scale=1)`; shrink a phone photo to about a megapixel first.
"""

import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps


def count(session: onnxruntime.InferenceSession, picture: Image.Image) -> float:
    image = np.asarray(ImageOps.exif_transpose(picture).convert("RGB"), np.float32).transpose(2, 0, 1) / 255
    tile = session.get_inputs()[0].shape[-1]
    if not isinstance(tile, int):
        return float(session.run(None, {"image": image[None]})[0].sum())
    # The file declares its size: cut the picture into such tiles, and drop the cells that lie in the padding.
    total = 0.0
    for top in range(0, image.shape[1], tile):
        for left in range(0, image.shape[2], tile):
            part = image[:, top : top + tile, left : left + tile]
            _, height, width = part.shape
            padded = np.pad(part, ((0, 0), (0, tile - height), (0, tile - width)), constant_values=0.45)
            total += session.run(None, {"image": padded[None]})[0][0, 0, : (height + 7) // 8, : (width + 7) // 8].sum()
    return float(total)


if __name__ == "__main__":
    model = onnxruntime.InferenceSession(sys.argv[1])
    for path in sys.argv[2:]:
        print(f"{path}: {count(model, Image.open(path)):.1f}")
