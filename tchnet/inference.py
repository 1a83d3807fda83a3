"""From pictures, folders and videos to results."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from .images import IMAGE_SUFFIXES, MAX_PIXELS, ImageLike, list_files, load_image
from .result import Result
from .scale import auto_scale
from .tiling import View, density_map
from .video import VIDEO_SUFFIXES, read_frames


class _Picture(NamedTuple):
    image: Image.Image
    source: Path | None = None
    frame: int | None = None
    time: float | None = None


def predict(model: nn.Module, image: ImageLike, *, scale: float | None = None, bgr: bool = False) -> Result:
    """Count the people in one picture, on the model's device.

    Args:
        model: A counting model. It runs in eval mode, and its training mode is restored.
        image: A path, a PIL image, an (H,W) or (H,W,C) array or a (C,H,W) tensor; uint8, or floats in [0,1].
        scale: The working size over the original size. None chooses it from the picture.
        bgr: Whether an array or tensor has OpenCV's channel order.
    """
    _check_scale(scale)
    return _count(model, _load(image, bgr), scale)


def predict_many(
    model: nn.Module,
    sources: Iterable[ImageLike] | str | PathLike[str],
    *,
    scale: float | None = None,
    bgr: bool = False,
    every: int = 1,
    on_error: Callable[[Exception], object] | None = None,
) -> Iterator[Result]:
    """Count pictures, folders and videos lazily and in order.

    Args:
        model, scale, bgr: As for `predict`.
        sources: A path, or an iterable of what `predict` takes and of paths to folders and videos.
        every: Count every Nth frame of each video.
        on_error: Called with the error of an unreadable source, after which the rest go on. None raises it.
    """
    _check_scale(scale)
    if every < 1:
        raise ValueError(f"every must be at least 1, not {every}.")
    if isinstance(sources, str | PathLike | Image.Image) or (
        isinstance(sources, np.ndarray | Tensor) and sources.ndim < 4
    ):
        sources = [sources]
    pictures = _pictures(sources, bgr, every)
    # Only a list is read ahead: someone's own iterator may be a live camera, or be tied to their thread.
    return _results(model, _read_ahead(pictures) if isinstance(sources, list | tuple) else pictures, scale, on_error)


def find_media(path: Path) -> list[Path]:
    """The pictures and videos below a folder, in natural order; or a file itself."""
    if not path.is_dir():
        return [path]
    if not (files := list_files(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)):
        raise ValueError(f"{path}: holds no pictures or videos.")
    return files


def _results(
    model: nn.Module,
    pictures: Iterator[_Picture | Exception],
    scale: float | None,
    on_error: Callable[[Exception], object] | None,
) -> Iterator[Result]:
    for picture in pictures:
        try:
            if isinstance(picture, Exception):
                raise picture
            result = _count(model, picture, scale)
        except (OSError, ValueError, ImportError) as error:
            if on_error is None:
                raise
            on_error(error)
        else:
            yield result


def _pictures(sources: Iterable[ImageLike], bgr: bool, every: int) -> Iterator[_Picture | Exception]:
    for source in sources:
        try:
            if not isinstance(source, str | PathLike):
                yield _load(source, bgr)
            elif (path := Path(source)).is_dir():
                yield from _pictures(find_media(path), bgr, every)
            elif path.suffix.lower() in VIDEO_SUFFIXES:
                yield from (_Picture(image, path, number, time) for number, time, image in read_frames(path, every))
            else:
                yield _load(path, bgr)
        except (OSError, ValueError, ImportError) as error:
            yield error


def _read_ahead(pictures: Iterator[_Picture | Exception]) -> Iterator[_Picture | Exception]:
    """Decode the next picture while this one is counted."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, pictures, None)
        while (picture := upcoming.result()) is not None:
            upcoming = pool.submit(next, pictures, None)
            yield picture


def _load(image: ImageLike, bgr: bool) -> _Picture:
    return _Picture(load_image(image, bgr=bgr), Path(image) if isinstance(image, str | PathLike) else None)


def _check_scale(scale: float | None) -> None:
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"scale must be a positive number or None, not {scale}.")


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


def _count(model: nn.Module, picture: _Picture, scale: float | None) -> Result:
    image, name = picture.image, picture.source or "The picture"
    if scale is not None and image.width * image.height * scale**2 > MAX_PIXELS:
        raise ValueError(f"{name}: at scale {scale} it is past the limit of {MAX_PIXELS / 1e6:.0f} megapixels.")
    with _evaluating(model):
        scale, density = auto_scale(model, image) if scale is None else (scale, density_map(model, View(image, scale)))
    count = float(density.sum(dtype=torch.float64))
    if not math.isfinite(count):
        raise RuntimeError(f"{name}: the model's output is not finite. Check its weights and precision.")
    return Result(count, density, float(scale), *picture)
