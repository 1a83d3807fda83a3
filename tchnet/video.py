"""Read and write video with PyAV."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image

from .extras import require

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".flv", ".mts", ".m2ts", ".3gp", ".ogv"}
)
_TICK = Fraction(1, 1000)


def read_frames(path: Path, every: int = 1) -> Iterator[tuple[int, float, Image.Image]]:
    """Every Nth frame's number, time in seconds from the first frame, and upright picture."""
    av = require("av", "video")
    try:
        with open(path, "rb") as file, av.open(file) as container:
            if not container.streams.video:
                raise ValueError(f"{path}: holds no video.")
            stream = container.streams.video[0]
            rate, aspect = float(stream.average_rate or 25), stream.sample_aspect_ratio or 1
            packets, number, start, time = 0, -1, None, 0.0

            def decode() -> Iterator[Any]:
                nonlocal packets
                for packet in container.demux(stream):
                    packets += packet.size > 0
                    yield from packet.decode()

            for number, frame in enumerate(decode()):
                time = number / rate if frame.time is None else frame.time
                start = time if start is None else start
                if number % every == 0:
                    image = Image.fromarray(frame.to_ndarray(format="rgb24", width=round(frame.width * aspect)))
                    yield number, time - start, image.rotate(frame.rotation, expand=True) if frame.rotation else image
            # A cut file often just ends. An AVI's skipped frames have no packets either, so check the last time too.
            if start is None or (packets < stream.frames and time - start < stream.frames / rate - 0.5):
                raise ValueError(f"{path}: truncated, with {number + 1} of {stream.frames} frames.")
    except av.FFmpegError as error:
        raise ValueError(f"{path}: not a video, or a truncated or damaged one ({error.strerror}).") from error


class VideoWriter:
    """An H.264 file whose frames keep the times they are given. Close it to finish the file."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._av = require("av", "video")
        self._container = self._av.open(str(path.absolute()), "w")
        width, height = (side + side % 2 for side in size)  # H.264 needs even sides
        self._stream: Any = self._container.add_stream(
            "libx264", options={"preset": "veryfast", "bf": "0"}, width=width, height=height, pix_fmt="yuv420p"
        )
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._last = -1

    def write(self, image: Image.Image, time: float) -> None:
        frame = self._av.VideoFrame.from_image(image)
        self._last = max(self._last + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._last, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
