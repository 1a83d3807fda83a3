"""What a reader is given, and what it returns."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np


class LabelFile:
    """A file that may hold labels. It is parsed once, however many readers look at it."""

    def __init__(self, path: Path, cache: dict[Any, Any]) -> None:
        self.path, self.cache = path, cache  # the cache is shared by a dataset's files

    @cached_property
    def text(self) -> str:
        return self.path.read_text(encoding="utf-8-sig")

    @cached_property
    def rows(self) -> list[list[str]]:
        return [line.split() for line in self.text.splitlines() if line.strip()]

    @cached_property
    def json(self) -> Any:
        return json.loads(self.path.read_bytes())

    @cached_property
    def xml(self) -> ElementTree.Element:
        return ElementTree.fromstring(self.path.read_bytes().strip())

    def has(self, *keys: str) -> bool:
        """Whether this is a JSON object with these keys."""
        return isinstance(self.json, dict) and all(key in self.json for key in keys)


class Box(NamedTuple):
    """A box of class `name`. `keypoints` are COCO's 17 of x, y and visibility."""

    name: str
    corners: Sequence[float]  # left, top, right, bottom
    keypoints: np.ndarray | None = None
    is_head: bool = False  # the format itself says so
    is_crowd: bool = False  # a region of unlabelled people
    is_outline: bool = False  # it bounds a polygon, which may as well be a zone


@dataclass
class Label:
    """What the file `origin` says of the picture that it calls `name`."""

    name: str
    origin: Path
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    classes: Sequence[str] = ()  # of the points, where the format has them
    sizes: Sequence[float] = ()  # of the points' heads, where the format has them
    boxes: list[Box] = field(default_factory=list)
    count: float | None = None  # a count in place of marks
    size: tuple[float, float] | None = None  # the width and height that the file states
    relative: bool = False  # coordinates run from 0 to 1
    split: str | None = None
    skipped: bool = False  # its labeller set the picture aside
    absent_is_empty: bool = False  # the format writes no file for a picture without people


def as_points(values: Any) -> np.ndarray:
    """(N,2) points from anything with that shape, or with no elements."""
    array = np.asarray(values, dtype=np.float64)
    if array.size and (array.ndim != 2 or array.shape[1] != 2 or not np.isfinite(array).all()):
        raise ValueError(f"expected N×2 finite coordinates, got shape {array.shape}")
    return array.reshape(-1, 2)


def bounds(vertices: Any) -> tuple[float, ...]:
    """The corners of the box around (N,2) vertices."""
    array = as_points(vertices)
    return (*array.min(0), *array.max(0))


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The size in a file's fields. Tools leave them out, or write 0, where they do not know it."""
    size = float(width or 0), float(height or 0)
    return size if all(0 < side < math.inf for side in size) else None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any error that comes of its content."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8').") from error
    except KeyError as error:
        raise ValueError(f"{path}: has no field {error}.") from error
    except (ValueError, TypeError, IndexError, AttributeError, SyntaxError, EOFError) as error:
        raise ValueError(f"{path}: {error}") from error
