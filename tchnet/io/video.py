"""Decode video with PyAV."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from .extras import require
from .images import load_image
from .pixels import check_size

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".3gp", ".ogv", ".mxf", ".vob"}
    | {".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".asf", ".dav"}
)


class Frame(NamedTuple):
    """A picture that `load` makes upright RGB. `time` is seconds from the first frame, or Unix time if `live`."""

    load: Callable[[], Image.Image]
    source: Path | str | None = None
    number: int | None = None
    time: float | None = None
    live: bool = False


def read_video(path: Path) -> Iterator[Frame]:
    """A file's frames. If it is cut short or damaged, `ValueError` follows the frames that are there."""
    av = require("av", "video")
    try:
        with open(path, "rb") as file, av.open(file) as container:
            yield from decode(container, path)
    except av.FFmpegError as error:
        raise ValueError(f"{path}: not a video, or a truncated or damaged one ({error.strerror}).") from error


def decode(container: Any, name: Path | str) -> Iterator[Frame]:
    """The frames of an open container, with times that only rise."""
    if not container.streams.video:
        raise ValueError(f"{name}: holds no video.")
    av, stream, form = require("av", "video"), container.streams.video[0], container.format.name
    step = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    number, time, offset, matrix = 0, -step, None, None
    packets, end, damaged = 0, 0.0, False
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not stream:
            continue
        packets += packet.size > 0
        if packet.size and (form == "image2" or form.endswith("_pipe")):  # each packet is a picture's file
            yield Frame(partial(load_image, bytes(packet)), name, packets - 1, (packets - 1) * step)
            number += 1
            continue
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames, damaged = [], number > 0  # a recording may start between two key frames
        for frame in frames:
            stamp = frame.dts if form == "avi" else frame.pts  # AVI stores no times of presentation
            if stamp is not None and (offset is None or float(stamp * stream.time_base) + offset <= time):
                offset = time + step - float(stamp * stream.time_base)  # the start, or a clock that was reset
            time = time + step if stamp is None or offset is None else float(stamp * stream.time_base) + offset
            matrix = _display_matrix(frame) if matrix is None else matrix
            yield Frame(partial(_upright, frame, stream.sample_aspect_ratio or 1, matrix), name, number, time)
            number += 1

    # A cut file often just ends. An AVI's skipped frames have no packets either, so the last time is checked too.
    stated = (container.duration or 0) / av.time_base if form.startswith(("matroska", "flv")) else 0
    if packets < stream.frames:
        stated, end = stream.frames / float(stream.average_rate or 1 / step), time + step
    if damaged or not number or end < stated - 2.5 * step:
        raise ValueError(f"{name}: truncated or damaged; {number} frames could be read.")


def _display_matrix(frame: Any) -> np.ndarray:
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _upright(frame: Any, aspect: Any, matrix: np.ndarray) -> Image.Image:
    """The frame with square pixels, turned and mirrored as a player shows it."""
    check_size(width := round(frame.width * aspect), frame.height)
    image = Image.fromarray(frame.to_ndarray(format="rgb24", width=width))
    (across, a), (b, down) = matrix.tolist()
    if abs(a) > abs(across):
        image, across, down = image.transpose(Image.Transpose.TRANSPOSE), b, a
    image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if across < 0 else image
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if down < 0 else image
