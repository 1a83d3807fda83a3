"""Plots of counts, with matplotlib."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from .extras import require
from .outputs import printable, replacing

_MOST_POINTS = 4000


def check_plot(path: Path) -> None:
    """Fail now, and not after hours of counting."""
    known = require("matplotlib.figure", "plot").Figure().canvas.get_supported_filetypes()
    if path.suffix[1:].lower() not in known:
        raise ValueError(f"{path}: a plot's name must end in .png, .svg, .pdf or the like.")


class Timeline:
    """Lines of counts over time. A long one is thinned evenly, so its memory stays flat."""

    def __init__(self) -> None:
        self.panels: dict[str, dict[str, list[tuple[Any, float]]]] = {}
        self.seen = Counter[tuple[str, str]]()

    def add(self, axis: str, name: str, moment: float | datetime, count: float) -> None:
        """`axis` says what kind of `moment` this is. Each kind has its own panel."""
        line, seen = self.panels.setdefault(axis, {}).setdefault(name, []), self.seen[axis, name]
        if seen % (1 << (seen // _MOST_POINTS).bit_length()) == 0:
            if len(line) == _MOST_POINTS:
                del line[1::2]
            line.append((moment, count))
        self.seen[axis, name] += 1

    def save(self, path: Path) -> None:
        with _figure(path, (8, 3.6 * len(self.panels))) as figure:
            for (axes,), (axis, lines) in zip(figure.subplots(len(self.panels), squeeze=False), self.panels.items()):
                drawn = [axes.plot(*zip(*line), marker="." if len(line) < 60 else "")[0] for line in lines.values()]
                for text in axes.legend(drawn, [*map(printable, lines)], loc="upper left", bbox_to_anchor=(1, 1)).texts:
                    text.set_parse_math(False)
                axes.set(xlabel=axis, ylabel="people", ylim=(0, None))


def plot_scores(path: Path, predicted: Sequence[float], true: Sequence[float]) -> None:
    """Predicted against true counts."""
    with _figure(path, (4.6, 4.4)) as figure:
        axes = figure.subplots()
        axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        axes.plot(true, predicted, ".")
        limits = (0, 1.05 * max(1, *predicted, *true))
        axes.set(xlabel="true count", ylabel="predicted count", xlim=limits, ylim=limits)


@contextmanager
def _figure(path: Path, inches: tuple[float, float]) -> Iterator[Any]:
    figure = require("matplotlib.figure", "plot").Figure(inches, layout="constrained")
    yield figure
    with replacing(path) as partial:
        figure.savefig(partial)
