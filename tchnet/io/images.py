"""Turn whatever picture a user brings into upright 8-bit RGB."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from .addresses import is_stream, without_secrets
from .extras import require
from .pixels import LIMIT, check_size, from_array

ImageLike = str | PathLike[str] | bytes | IO[bytes] | Image.Image | np.ndarray | Tensor

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".avif", ".heic", ".heif"}
    | {".jp2", ".ppm", ".pgm"}
)
_HEIC_BRANDS = (b"ftypheic", b"ftypheix", b"ftyphevc", b"ftypmif1", b"ftypmsf1")
_UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2))))  # by EXIF orientation
_warnings_lock = threading.Lock()  # their filters are shared by all threads


def load_image(source: ImageLike, *, bgr: bool = False) -> Image.Image:
    """A new upright RGB picture from a path, bytes, an open file, a PIL image, an array or a tensor.

    Arrays are (H,W) or (H,W,C) and tensors (C,H,W), in uint8, uint16 or floats in [0,1]; `bgr` says that they have
    OpenCV's channel order. Transparent areas become white. Anything unreadable raises `ValueError` with its cause.
    """
    if isinstance(source, Tensor):
        if source.ndim != 2 and (source.ndim != 3 or len(source) not in (1, 3, 4)):
            raise ValueError(f"A tensor must be (C,H,W) with 1, 3 or 4 channels, not {tuple(source.shape)}.")
        source = source.detach().cpu()
        source = source.float() if source.is_floating_point() else source
        source = (source.permute(1, 2, 0) if source.ndim == 3 else source).numpy()
    if isinstance(source, np.ndarray):
        return _to_rgb(from_array(source, bgr))
    with _opened(source) as image:
        decoded = _deep_colour(image) or image
        decoded.load()
        turn = _UPRIGHT.get(_orientation(image))
        upright = _to_rgb(decoded.transpose(turn) if turn is not None else decoded)
        upright = upright.copy() if upright is image else upright  # a plain picture, free of its file
        upright.info = {}  # the orientation must not apply twice, and a location does not belong in an overlay
        return upright


def read_size(path: Path) -> tuple[tuple[int, int], int]:
    """A picture's upright width and height, and its EXIF orientation, without decoding it."""
    with _opened(path) as image:
        orientation = _orientation(image)
        turned = orientation > 4 and image.format != "TIFF"  # Pillow turns a TIFF's size by itself
        return (image.size[::-1] if turned else image.size), orientation


def to_tensor(image: Image.Image) -> Tensor:
    """An RGB picture as (3,H,W) uint8, in channels-last memory."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


@contextmanager
def _opened(source: Any) -> Iterator[Image.Image]:
    """The picture, not yet decoded. Any error that comes of its content names it."""
    if is_stream(source):
        raise ValueError(f"{without_secrets(str(source))} is a stream. Count it with predict_many.")
    is_path = isinstance(source, str | PathLike)
    name = source if is_path else getattr(source, "filename", "") or getattr(source, "name", "") or "The picture"
    if isinstance(source, bytes | bytearray | memoryview):
        source = io.BytesIO(source)
    elif isinstance(source, io.TextIOBase):
        raise TypeError(f"{name} is open as text. Open it with 'rb'.")
    elif hasattr(source, "read"):
        source = io.BytesIO(source.read())
    elif not is_path and not isinstance(source, Image.Image):
        raise TypeError(f"Expected a path, bytes, file, PIL image, array or tensor, not {type(source).__name__}.")
    with open(source, "rb") if is_path else nullcontext(source) as file:
        try:
            image = file if isinstance(file, Image.Image) else _open(file)
            check_size(*image.size)
            yield image
        except UnidentifiedImageError as error:
            raise ValueError(f"{name}: not a picture in a format that Pillow reads.") from error
        except Image.DecompressionBombError as error:
            raise ValueError(f"{name}: larger than {LIMIT}.") from error
        except (OSError, SyntaxError, EOFError) as error:
            raise ValueError(f"{name}: truncated or damaged ({error}).") from error
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        except ImportError as error:
            raise ImportError(f"{name}: {error}") from error


def _open(file: IO[bytes]) -> Image.Image:
    if file.read(12)[4:] in _HEIC_BRANDS:
        _register_heic()
    with _warnings_lock, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file)


@cache
def _register_heic() -> None:
    require("pillow_heif", "heic").register_heif_opener()


def _orientation(image: Image.Image) -> int:
    try:  # the base class's method, because a PNG's own decodes the picture
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError):  # broken metadata does not spoil the pixels
        return 1
    return int(value) if value in _UPRIGHT else 1


def _deep_colour(image: Any) -> Image.Image | None:
    """A colour file with 16 bits a channel, of which Pillow keeps the high byte. A second decoding gives the low."""
    tiles = getattr(image, "tile", None)
    mode = tiles and (tiles[0].args if isinstance(tiles[0].args, str) else (tiles[0].args or [""])[0])
    if not isinstance(mode, str) or not mode.startswith(("RGB;16", "RGBA;16", "RGBX;16")):
        return None
    swapped = mode[:-1] + ("L" if mode[-1] == "B" else "B")
    low: Any = Image.open(image.fp)
    low.tile = [tile._replace(args=swapped if tile.args == mode else (swapped, *tile.args[1:])) for tile in low.tile]
    low_bytes = np.asarray(low)
    return from_array(np.asarray(image).astype(np.uint16) << 8 | low_bytes)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's own conversion clips these to white
        pixels = np.asarray(image)
        if image.mode == "I":
            unsigned = getattr(image, "tag_v2", {}).get(ExifTags.Base.SampleFormat, (1,))[0] == 1
            pixels = (pixels if unsigned and image.format == "TIFF" else pixels.clip(0)).astype(np.uint32)
        image = from_array(pixels)
    if image.has_transparency_data:
        colours, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(colours, mask=colours)
    return image if image.mode == "RGB" else image.convert("RGB")
