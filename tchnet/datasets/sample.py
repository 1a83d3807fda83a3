"""A labelled picture, and the pairing of labels with pictures."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

from ..images import IMAGE_SUFFIXES


@dataclass(frozen=True, eq=False)
class Sample:
    """A picture's file and label. `points` is None for a count-only label, and `count` too for no label.

    `origin` is the file that holds the label.
    """

    path: Path
    points: Tensor | None = None
    count: float | None = None
    origin: Path | None = None


class Label(NamedTuple):
    """The points or count that the file `origin` gives for the picture it calls `name`."""

    name: str
    value: Tensor | float
    origin: Path
    other_shapes: int = 0  # boxes, polygons and so on, which are not read


def as_points(values: Any) -> Tensor:
    """(N,2) float32 points from anything with that shape, or with no elements."""
    array = np.asarray(values, dtype=np.float32)
    if array.size and (array.ndim != 2 or array.shape[1] != 2 or not np.isfinite(array).all()):
        raise ValueError(f"expected N×2 finite coordinates, got shape {array.shape}")
    return torch.tensor(array.reshape(-1, 2))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error that comes of its content."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from error
    except KeyError as error:
        raise ValueError(f"{path}: has no field {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, SyntaxError) as error:
        raise ValueError(f"{path}: {error}") from error


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", name).replace("\\", "/").casefold()).parts


class _Pictures:
    """Finds the picture that a label means, whatever folder the labelling tool saw it in."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            for name in (path.name, path.stem):
                self.by_name[_parts(name)[0]].append(path)

    def find(self, label: Label) -> Path:
        *folders, name = _parts(label.name) or ("",)
        uploaded = re.sub(r"^[0-9a-f]{8}-", "", name)  # Label Studio's prefix
        found = self.by_name.get(name) or self.by_name.get(uploaded)
        if not found:
            hint = "" if Path(name).suffix in IMAGE_SUFFIXES else ".*"
            raise FileNotFoundError(f"{label.origin}: labels {label.name}{hint}, but there is no such picture.")
        if len(found) > 1:
            beside = _parts((label.origin.parent / label.name.replace("\\", "/")).parent.as_posix())

            def closeness(path: Path) -> tuple[bool, int, int]:
                own = _parts(path.parent.as_posix())
                return own == beside, _shared(own[::-1], folders[::-1]), _shared(own, beside)

            found = sorted(found, key=closeness, reverse=True)
            if closeness(found[0]) == closeness(found[1]):
                raise ValueError(f"{label.origin}: {label.name} could be {found[0]} or {found[1]}.")
        return found[0]


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))


def pair(pictures: Sequence[Path], labels: Iterable[Label], *, merge: bool = False) -> list[Sample]:
    """Give each picture its one label. With `merge`, the points of several labels for a picture are joined."""
    index = _Pictures(pictures)
    found: dict[Path, Label] = {}
    for label in labels:
        path = index.find(label)
        if first := found.get(path):
            if not (merge and isinstance(first.value, Tensor) and isinstance(label.value, Tensor)):
                raise ValueError(f"{path} is labelled twice, in {first.origin} and {label.origin}.")
            label = label._replace(value=torch.cat([first.value, label.value]))
        found[path] = label
    drawn = [label for label in found.values() if label.other_shapes]
    if drawn and not any(isinstance(label.value, float) or len(label.value) for label in found.values()):
        raise ValueError(f"{drawn[0].origin} has boxes or polygons, but no label has a point. Mark each head with one.")
    if missing := [path for path in pictures if path not in found]:
        others = f" (nor have {len(missing) - 1} more)" if len(missing) > 1 else ""
        raise ValueError(f"{missing[0]} has no label{others}. A picture with nobody needs an empty label.")
    return [_sample(path, found[path]) for path in pictures]


def _sample(path: Path, label: Label) -> Sample:
    if isinstance(label.value, Tensor):
        return Sample(path, label.value, float(len(label.value)), label.origin)
    return Sample(path, None, label.value, label.origin)
