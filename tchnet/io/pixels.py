"""Turn an array of any depth into an 8-bit picture."""

import numpy as np
from PIL import Image

MAX_PIXELS = 178_956_970  # Pillow's own hard limit
LIMIT = f"the limit of {MAX_PIXELS / 1e6:.0f} megapixels"


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"{width}×{height} is empty or past {LIMIT}.")


def from_array(array: np.ndarray, bgr: bool = False) -> Image.Image:
    """A picture from (H,W) or (H,W,C) unsigned integers, or floats in [0,1]."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise ValueError(f"An array must be (H,W) or (H,W,C) with 1, 3 or 4 channels, not {array.shape}.")
    check_size(array.shape[1], array.shape[0])
    if array.dtype.kind == "f":
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            raise ValueError("The pixels hold NaN or infinity.")
        if low < -0.01 or high > 1.01:
            raise ValueError(
                f"Float pixels must lie in [0,1], not [{low:.3g}, {high:.3g}]. "
                "Divide values in 0-255 by 255, and do not normalise."
            )
        array = _to_bytes(array, 1.0)
    elif array.dtype.kind == "u" and array.itemsize in (2, 4):
        white = _white_level(array if array.ndim == 2 else array[..., :3])
        has_alpha = array.shape[2:] == (4,)
        array = _to_bytes(array, np.array([white] * 3 + [_white_level(array[..., 3], 1)]) if has_alpha else white)
    elif array.dtype != np.uint8:
        raise ValueError(f"Pixels must be uint8, uint16 or floats in [0,1], not {array.dtype}.")
    if bgr and array.ndim == 3:
        array = array[..., [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(np.array(array, order="C"))


def _white_level(array: np.ndarray, quantile: float = 0.99) -> int:
    """The top of the range in use. Cameras fill only the low 10, 12 or 14 bits, but for hot pixels and lamps."""
    step = max(1, max(array.shape[:2]) // 1000)
    bright = np.quantile(array[::step, ::step], quantile)
    return next(2**bits - 1 for bits in range(8, 33, 2) if bright < 2**bits)


def _to_bytes(array: np.ndarray, white: float | np.ndarray) -> np.ndarray:
    result, factor = np.empty(array.shape, np.uint8), np.asarray(255 / white, np.float32)
    for top in range(0, len(array), 256):  # in strips, so that a huge picture needs no float copy
        result[top : top + 256] = (array[top : top + 256].astype(np.float32) * factor + 0.5).clip(0, 255)
    return result
