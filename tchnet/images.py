"""Turn whatever picture a user brings into upright 8-bit RGB."""

import re
import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

ImageLike = str | PathLike[str] | Image.Image | np.ndarray | Tensor

MAX_PIXELS = 178_956_970  # Pillow's own hard limit
# HEIC needs a Pillow plug-in. It is listed so that a phone's folder is reported rather than skipped.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".avif", ".heic", ".heif"}
    | {".jp2", ".ppm", ".pgm"}
)


def list_files(folder: Path, suffixes: frozenset[str] | set[str]) -> list[Path]:
    """The files below `folder` with one of these suffixes in any case, with 2 before 10, and none that is hidden."""
    found = []
    for path in folder.iterdir():
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):  # a loop
                found += list_files(path, suffixes)
        elif path.suffix.lower() in suffixes:
            found.append(path)
    return sorted(found, key=natural_order)


def natural_order(path: Path) -> list[str | int]:
    """A sort key that compares runs of digits as numbers."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", path.as_posix()))]


def load_image(source: ImageLike, *, bgr: bool = False) -> Image.Image:
    """A new upright RGB picture from a path, a PIL image, an (H,W) or (H,W,C) array or a (C,H,W) tensor.

    Arrays and tensors are uint8, uint16 or floats in [0,1]; `bgr` says that they have OpenCV's channel order.
    Transparent areas become white. Anything unreadable raises `ValueError` with its cause.
    """
    if isinstance(source, Tensor):
        if source.ndim != 2 and (source.ndim != 3 or len(source) not in (1, 3, 4)):
            raise ValueError(f"A tensor must be (C,H,W) with 1, 3 or 4 channels, not {tuple(source.shape)}.")
        source = source.detach().cpu()
        source = source.float() if source.is_floating_point() else source
        source = (source.permute(1, 2, 0) if source.ndim == 3 else source).numpy()
    if isinstance(source, np.ndarray):
        return _to_rgb(_from_array(source, bgr))
    if not isinstance(source, str | PathLike | Image.Image):
        raise TypeError(f"Expected a path, PIL image, array or tensor, not {type(source).__name__}.")
    name = getattr(source, "filename", "") or "The picture" if isinstance(source, Image.Image) else source
    try:
        if isinstance(source, Image.Image):
            _check_size(*source.size)
            return _to_rgb(ImageOps.exif_transpose(source))
        with open(source, "rb") as file:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file)
                _check_size(*image.size)
                image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except (FileNotFoundError, PermissionError, IsADirectoryError):
        raise
    except UnidentifiedImageError as error:
        raise ValueError(f"{name}: not a picture in a format that Pillow reads.") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"{name}: larger than the limit of {MAX_PIXELS / 1e6:.0f} megapixels.") from error
    except (OSError, SyntaxError, EOFError) as error:
        raise ValueError(f"{name}: truncated or damaged ({error}).") from error
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error


def to_tensor(image: Image.Image) -> Tensor:
    """An RGB picture as (3,H,W) uint8, in channels-last memory."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise ValueError(f"{width}×{height} is empty or past the limit of {MAX_PIXELS / 1e6:.0f} megapixels.")


def _from_array(array: np.ndarray, bgr: bool) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] not in (3, 4)):
        raise ValueError(f"An array must be (H,W) or (H,W,C) with 1, 3 or 4 channels, not {array.shape}.")
    _check_size(array.shape[1], array.shape[0])
    if array.dtype.kind == "f":
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            raise ValueError("The pixels hold NaN or infinity.")
        if low < -0.01 or high > 1.01:
            raise ValueError(
                f"Float pixels must lie in [0,1], not [{low:.3g}, {high:.3g}]. "
                "Divide values in 0-255 by 255, and do not normalise."
            )
        array = _to_bytes(array, 255)
    elif array.dtype.kind == "u" and array.itemsize == 2:
        brightest = int(array.max())  # cameras often fill only the low 10, 12 or 14 bits
        array = _to_bytes(array, 255 / next(2**bits - 1 for bits in range(8, 17, 2) if brightest < 2**bits))
    elif array.dtype != np.uint8:
        raise ValueError(f"Pixels must be uint8, uint16 or floats in [0,1], not {array.dtype}.")
    if bgr and array.ndim == 3:
        array = array[..., [2, 1, 0, 3][: array.shape[2]]]
    return Image.fromarray(np.ascontiguousarray(array))


def _to_bytes(array: np.ndarray, factor: float) -> np.ndarray:
    result = np.empty(array.shape, np.uint8)
    for top in range(0, len(array), 256):  # in strips, so that a huge picture needs no float copy
        result[top : top + 256] = (array[top : top + 256].astype(np.float32) * factor + 0.5).clip(0, 255)
    return result


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's own conversion clips these to white
        image = _from_array(np.asarray(image.convert("I;16") if image.mode == "I" else image), bgr=False)
    if image.has_transparency_data:
        colours, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(colours, mask=colours)
    return image if image.mode == "RGB" else image.convert("RGB")
