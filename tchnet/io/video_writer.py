"""Write video that a browser plays."""

from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL import Image

from .extras import require

_TICK = Fraction(1, 1000)


class VideoWriter:
    """An H.264 file whose frames keep the spacing of the times they are given. Close it to finish the file."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._av = require("av", "video")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._container = self._av.open(str(path.absolute()), "w", container_options={"movflags": "faststart"})
        width, height = (side + side % 2 for side in size)  # H.264 needs even sides
        options = {"preset": "veryfast", "tune": "zerolatency"}  # a packet for each frame, at once
        self._stream: Any = self._container.add_stream(
            "libx264", options=options, width=width, height=height, pix_fmt="yuv420p"
        )
        self._stream.time_base = self._stream.codec_context.time_base = _TICK
        self._start: float | None = None
        self._last, self._gap = -40, 40

    def write(self, image: Image.Image, time: float) -> None:
        self._start = time if self._start is None else self._start
        frame = self._av.VideoFrame.from_image(image)
        frame.pts, frame.time_base = max(self._last + 1, round((time - self._start) / _TICK)), _TICK
        self._last, self._gap = frame.pts, frame.pts - self._last
        self._encode(frame)

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap  # so that the last frame lasts as long as the one before
            self._container.mux(packet)

    def close(self) -> None:
        self._encode(None)
        self._container.close()
