"""The outputs of `tchnet count`. None touches its file before there is a result to put in it."""

import itertools
import os
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from ..inference import Result, Zones
from ..io.images import IMAGE_SUFFIXES
from ..io.outputs import RowWriter, printable, replacing
from ..io.plots import Timeline
from ..io.sources import is_video
from ..io.video import VIDEO_SUFFIXES
from ..io.video_writer import VideoWriter

Row = dict[str, Any]


class Rows:
    """Text, JSON Lines or CSV, flushed row by row."""

    def __init__(self, path: Path | None, form: str, zones: Zones | None, smoothed: bool, streams: bool) -> None:
        self.path, self.form = path, form
        self.stream: TextIO | None = None
        self.columns = ["source", "frame", "time", "count", "scale", *["clock"] * streams, *["smoothed"] * smoothed]
        self.zone_columns: dict[tuple[str, str], str] = {}
        for field, suffix in [("zones", ""), ("smoothed_zones", " smoothed")][: 1 + smoothed]:
            for name in zones.regions if zones else ():
                column = name + suffix
                while column in self.columns:
                    column = f"zone {column}"
                self.columns.append(column)
                self.zone_columns[field, name] = column

    def write(self, result: Result, row: Row) -> None:
        if self.stream is None:
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self.stream = self.path.open("w", encoding="utf-8", newline="") if self.path else sys.stdout
            self.table = RowWriter(self.stream, self.form, self.columns)
        if self.form == "csv":
            row = row | {column: row[field][name] for (field, name), column in self.zone_columns.items()}
        with tqdm.external_write_mode(self.stream):
            self.stream.write(_sentence(row)) if self.form == "text" else self.table.write(row)
            self.stream.flush()

    def close(self) -> None:
        if self.path and self.stream:
            self.stream.close()


def _sentence(row: Row) -> str:
    moment = (
        f" frame {row['frame']} at {row.get('clock') or format(row['time'], '.2f') + ' s'}" if "time" in row else ""
    )
    steady = f" (smoothed {row['smoothed']:.1f})" if "smoothed" in row else ""
    zones = "".join(f", {name} {count:.1f}" for name, count in row.get("zones", {}).items())
    return printable(f"{row['source']}{moment}: {row['count']:.1f}{steady}{zones}") + "\n"


def names_one_file(place: Path) -> bool:
    """Whether --overlay names a picture or video, and not a folder."""
    return place.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not place.is_dir()


class Overlays:
    """Heat maps in one named file, or in a folder that mirrors the inputs' and in which nothing is replaced.

    A picture file that is named for a stream always shows its newest frame.
    """

    def __init__(self, place: Path, files: Sequence[Path], zones: Zones | None, points: bool) -> None:
        self.place, self.zones, self.points = place, zones, points
        self.root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in files or [Path()]])
        self.video: VideoWriter | None = None
        self.last: tuple[object, int] = (None, 0)

    def _path(self, source: Path | str | None, suffix: str) -> Path:
        if names_one_file(self.place):
            return self.place
        name = os.path.relpath(source, self.root) if isinstance(source, Path) else re.sub(r"[^\w.]+", "_", str(source))
        tags = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        paths = (self.place / f"{name}{tag}.overlay{suffix}" for tag in tags)
        return next(path for path in paths if not os.path.lexists(path))

    def write(self, result: Result, row: Row) -> None:
        if result.source != self.last[0] or (result.frame or 0) <= self.last[1]:
            self.close()
        self.last = result.source, result.frame or 0
        picture = result.overlay(zones=self.zones, points=self.points)
        if result.time is None or (names_one_file(self.place) and not is_video(self.place)):
            with replacing(self._path(result.source, ".jpg")) as partial:
                picture.save(partial, quality=90)
        else:
            self.video = self.video or VideoWriter(self._path(result.source, ".mp4"), result.size)
            self.video.write(picture, result.time)

    def close(self) -> None:
        if self.video:
            self.video.close()
            self.video = None


class Plot:
    """The total and each zone over time, smoothed if the rows are."""

    def __init__(self, path: Path, several: bool) -> None:
        self.path, self.several, self.timeline, self.pictures = path, several, Timeline(), itertools.count(1)

    def write(self, result: Result, row: Row) -> None:
        moment: Any = result.time
        axis, prefix = "time (s)", f"{row['source']}: " * self.several
        if result.time is None:
            axis, moment, prefix = "picture", next(self.pictures), ""
        elif result.live:
            axis, moment = "local time", datetime.fromtimestamp(result.time)
        self.timeline.add(axis, f"{prefix}whole picture", moment, row["smoothed" if "smoothed" in row else "count"])
        for name, count in (row.get("smoothed_zones") or row.get("zones") or {}).items():
            self.timeline.add(axis, prefix + name, moment, count)

    def close(self) -> None:
        if self.timeline.panels:
            self.timeline.save(self.path)
