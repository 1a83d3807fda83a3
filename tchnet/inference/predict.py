"""From pictures, folders, videos and streams to results."""

import math
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from ..io.images import ImageLike, load_image, to_tensor
from ..io.pixels import LIMIT, MAX_PIXELS
from ..io.sources import Decoded, read_batches
from ..io.video import Frame
from .result import Result
from .scale import choose_scales
from .scene import Scene
from .tiling import run_tiled, weights_like

_lock = threading.Lock()
_users = Counter[nn.Module]()  # how many calls are running each model
_was_training: dict[nn.Module, list[nn.Module]] = {}


def predict(model: nn.Module, image: ImageLike, *, scale: float | None = None, bgr: bool = False) -> Result:
    """Count the people in one picture, on the model's device.

    Args:
        model: A counting model. It runs in eval mode, and its training mode is restored. Threads may share it.
        image: A path, a picture's bytes or open file, a PIL image, an (H,W) or (H,W,C) array or a (C,H,W) tensor;
            uint8, or floats in [0,1].
        scale: The working size over the original size. None chooses it from the picture.
        bgr: Whether an array or tensor has OpenCV's channel order.
    """
    _check_scale(scale)
    frame = Frame(partial(load_image, image, bgr=bgr), Path(image) if isinstance(image, str | PathLike) else None)
    return next(_results(model, (batch for batch in [[(frame, frame.load())]]), scale, None))


def predict_many(
    model: nn.Module,
    sources: Iterable[ImageLike] | ImageLike,
    *,
    scale: float | None = None,
    bgr: bool = False,
    every: int = 1,
    on_error: Callable[[Exception], object] | None = None,
    batch_size: int | None = None,
) -> Generator[Result]:
    """Count pictures, folders, videos and streams lazily and in order.

    Args:
        model, scale, bgr: As for `predict`. A video keeps one scale until its scene changes.
        sources: What `predict` takes, a folder, a video, a URL, "-" or "camera:0"; or an iterable of these.
            Pictures from an iterator are taken as a video's frames.
        every: Count every Nth frame of each video or stream, and every Nth picture that is not a file.
        on_error: Called with the error of an unreadable source, after which the rest go on. None raises it.
        batch_size: How many pictures or frames to count together. It defaults to 1 on a CPU and 16 on a GPU.
    """
    _check_scale(scale)
    batch_size = (1 if weights_like(model).is_cpu else 16) if batch_size is None else batch_size
    if min(every, batch_size) < 1:
        raise ValueError(f"every and batch_size must be at least 1, not {every} and {batch_size}.")
    single = isinstance(sources, str | PathLike | bytes | bytearray | Image.Image) or hasattr(sources, "read")
    if isinstance(sources, np.ndarray | Tensor):
        sources = [sources] if sources.ndim < 4 else list(sources)
    many: Iterable[object] = [sources] if single else sources  # type: ignore[assignment]
    return _results(model, read_batches(many, bgr, every, batch_size), scale, on_error)


def _check_scale(scale: float | None) -> None:
    if scale is not None and not 0 < scale < math.inf:
        raise ValueError(f"scale must be a positive number or None, not {scale}.")


def _results(
    model: nn.Module,
    batches: Generator[Sequence[Decoded]],
    scale: float | None,
    on_error: Callable[[Exception], object] | None,
) -> Generator[Result]:
    scene = None
    with closing(batches):
        for batch in batches:
            items, scenes = [_within_limit(item, scale) for item in batch], []
            frames = [item for item in items if not isinstance(item, Exception)]
            for frame, image in frames:
                scene = scene if scene and scene.holds(frame, image) else Scene(frame, image)
                scenes.append(scene)
            results = _count(model, frames, scenes, scale)
            for item in items:
                if not isinstance(item, Exception):
                    yield next(results)
                elif on_error:
                    on_error(item)
                else:
                    raise item


def _within_limit(item: Decoded, scale: float | None) -> Decoded:
    if scale and not isinstance(item, Exception) and math.prod(item[1].size) * scale**2 > MAX_PIXELS:
        return ValueError(f"{item[0].source or 'The picture'}: at scale {scale} it is past {LIMIT}.")
    return item


def _count(
    model: nn.Module, frames: list[tuple[Frame, Image.Image]], scenes: list[Scene], scale: float | None
) -> Iterator[Result]:
    pictures = [to_tensor(image) for _, image in frames]
    new = {scene: picture for scene, picture in reversed([*zip(scenes, pictures)]) if not scene.scale}
    with _evaluating(model):
        if new:
            for scene, chosen in zip(new, [scale] * len(new) if scale else choose_scales(model, [*new.values()])):
                scene.scale = float(chosen)
        maps = run_tiled(model, pictures, [scene.scale for scene in scenes])
    for (frame, image), scene, (density,) in zip(frames, scenes, maps):
        if not math.isfinite(count := float(density.sum(dtype=torch.float64))):
            name = frame.source or "The picture"
            raise RuntimeError(f"{name}: the model's output is not finite. Check its weights and precision.")
        scene.record(count)
        yield Result(count, density, scene.scale, image, *frame[1:])


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode, until the last of the threads that share the model is done."""
    if weights_like(model).dtype == torch.float16:
        for name, values in model.named_buffers():
            if not values.isfinite().all():
                raise ValueError(f"half() overflowed {name}. Load the model again, and use float32 or bfloat16.")
    with _lock:
        _users[model] += 1
        _was_training.setdefault(model, []).extend(module for module in model.modules() if module.training)
        for module in _was_training[model]:
            module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        with _lock:
            _users[model] -= 1
            if not _users[model]:
                del _users[model]
                for module in _was_training.pop(model):
                    module.training = True
