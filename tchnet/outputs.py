"""The files that the command line writes."""

import csv
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from .images import IMAGE_SUFFIXES
from .result import Result
from .video import VIDEO_SUFFIXES, VideoWriter

OVERLAY_NAMES = ("*.overlay.jpg", "*.overlay.mp4")


class RowWriter:
    """Writes one row at a time as JSON Lines, or as CSV in which a spreadsheet takes no text for a formula."""

    def __init__(self, stream: TextIO, form: str, columns: Sequence[str]) -> None:
        self.stream = stream
        self.table = csv.DictWriter(stream, columns, lineterminator="\n") if form == "csv" else None
        if self.table:
            self.table.writeheader()

    def write(self, row: dict[str, Any]) -> None:
        if self.table:
            self.table.writerow({key: _as_text(value) for key, value in row.items()})
        else:
            self.stream.write(json.dumps(row) + "\n")


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r"))
    return f"'{value}" if risky else value


def names_one_file(place: Path) -> bool:
    """Whether --overlay names a picture or video, and not a folder."""
    return place.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not place.is_dir()


class OverlayWriter:
    """Saves overlays to one named file, or into a folder that mirrors the inputs' and in which nothing is replaced."""

    def __init__(self, place: Path, inputs: Sequence[Path]) -> None:
        self.place = place
        self.root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in inputs])
        self.video: VideoWriter | None = None

    def _path(self, source: Path, suffix: str) -> Path:
        if names_one_file(self.place):
            path = self.place
        else:
            base = self.place / os.path.relpath(source, self.root)
            tags = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
            paths = (base.with_name(f"{base.name}{tag}.overlay{suffix}") for tag in tags)
            path = next(path for path in paths if not os.path.lexists(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, result: Result) -> None:
        assert result.source is not None
        if not result.frame:  # a picture, or a video's first frame
            self.close()
        if result.time is None:
            result.overlay().save(self._path(result.source, ".jpg"), quality=90)
        else:
            self.video = self.video or VideoWriter(self._path(result.source, ".mp4"), result.size)
            self.video.write(result.overlay(), result.time)

    def close(self) -> None:
        if self.video:
            self.video.close()
            self.video = None
