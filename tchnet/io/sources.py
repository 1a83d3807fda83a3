"""From files, folders, streams and pictures in memory to batches of decoded frames."""

import itertools
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from PIL import Image

from .addresses import is_stream
from .folders import list_files
from .images import IMAGE_SUFFIXES, load_image
from .streams import read_stream
from .video import VIDEO_SUFFIXES, Frame, read_video

SOURCE_ERRORS = (OSError, ValueError, ImportError)
Decoded = tuple[Frame, Image.Image] | Exception
OVERLAYS = (".overlay.jpg", ".overlay.mp4")  # earlier heat maps would be counted a second time


def find_media(path: Path, suffixes: frozenset[str] = IMAGE_SUFFIXES | VIDEO_SUFFIXES) -> list[Path]:
    """The pictures and videos below a folder, in natural order; or a file itself."""
    if not path.is_dir():
        return [path]
    if not (files := [file for file in list_files(path, suffixes) if not file.name.endswith(OVERLAYS)]):
        raise ValueError(f"{path}: holds no pictures{' or videos' if suffixes & VIDEO_SUFFIXES else ''}.")
    return files


def is_video(source: Path | str) -> bool:
    return is_stream(source) or Path(source).suffix.lower() in VIDEO_SUFFIXES


def read_batches(sources: Iterable[Any], bgr: bool, every: int, size: int) -> Generator[list[Decoded]]:
    """Frames in order, with an error in the place of what cannot be read.

    Only a list's files and pictures are read ahead, `size` at a time. A stream's frames would go stale, and someone's
    own iterator may be a camera too, or be tied to their thread.
    """
    listed, numbers = isinstance(sources, list | tuple), itertools.count()
    for ahead, group in itertools.groupby(sources, lambda source: listed and not is_stream(source)):
        frames = _frames(group, bgr, every, numbers, numbered=every > 1 or not listed)
        yield from _read_ahead(frames, size) if ahead else ([_decode(frame)] for frame in frames)


def _frames(
    sources: Iterable[Any], bgr: bool, every: int, numbers: Iterator[int], numbered: bool
) -> Iterator[Frame | Exception]:
    for source in sources:
        try:
            if is_stream(source):
                yield from read_stream(str(source), every)
            elif isinstance(source, str | PathLike):
                if (path := Path(source)).is_dir():
                    yield from _frames(find_media(path), bgr, every, numbers, numbered)
                elif is_video(path):
                    yield from itertools.islice(read_video(path), 0, None, every)
                else:
                    yield Frame(partial(load_image, path), path)
            elif (number := next(numbers)) % every == 0:
                yield Frame(partial(load_image, source, bgr=bgr), None, number if numbered else None)
        except SOURCE_ERRORS as error:
            yield error


def _decode(frame: Frame | Exception) -> Decoded:
    try:
        return frame if isinstance(frame, Exception) else (frame, frame.load())
    except SOURCE_ERRORS as error:
        return error


def _read_ahead(frames: Iterator[Frame | Exception], size: int) -> Iterator[list[Decoded]]:
    """Decode the next batch while this one is counted."""
    with ThreadPoolExecutor(1 + min(size, 8)) as pool:

        def read() -> list[Decoded]:
            return list(pool.map(_decode, itertools.islice(frames, size)))

        upcoming = pool.submit(read)
        try:
            while batch := upcoming.result():
                upcoming = pool.submit(read)
                yield batch
        finally:
            upcoming.exception()  # it needs the pool until it is done
