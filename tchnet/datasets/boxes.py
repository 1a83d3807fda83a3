"""The box rule: which marks are people, and where their heads are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from .label import Box, Label

_HEADS = ("head", "helmet", "hardhat", "face")  # where a person has several, the first is kept
_BODIES = ("person", "people", "pedestrian", "human", "body", "man", "woman", "child", "adult")
_TALLEST_HEAD, _SHORTEST_BODY = 1.6, 1.45  # a class's median height over width
_HEADS_TALL = 6.5  # a body's length in head sizes


@cache
def _rank(name: str) -> int | None:
    """The class's place in `_HEADS + _BODIES`, or None if its name does not say that it is people."""
    words = re.findall(r"[a-z]+", name.lower().replace("hard hat", "hardhat"))
    return next((i for i, word in enumerate(_HEADS + _BODIES) if word in words or word + "s" in words), None)


class BoxRule:
    """Reads one dataset's marks. `boxes` is "heads" or "bodies", or None to infer it from names and shapes."""

    def __init__(self, labels: Sequence[Label], boxes: str | None) -> None:
        self.point_classes = {name for label in labels for name in label.classes}
        self.point_classes = {name for name in self.point_classes if _rank(name) is not None} or self.point_classes
        self.has_points = any(len(label.points) for label in labels)
        classes: dict[str, list[tuple[Label, Box]]] = defaultdict(list)
        for label in labels:
            for box in label.boxes:
                if not box.is_head and (not box.is_outline or _rank(box.name) is not None):
                    classes[box.name].append((label, box))
        people = {name for name in classes if _rank(name) is not None or name in self.point_classes}
        if not people and len(classes) == 1 and boxes:
            people = set(classes)
        if not people and not self.has_points and not any(box.is_head for label in labels for box in label.boxes):
            for label in labels:
                if label.boxes and (classes or label.boxes[0].is_outline):
                    names = sorted({box.name for other in labels for box in other.boxes})[:8]
                    raise ValueError(
                        f"{label.origin} has boxes or polygons, but no label has a point, and none of {names} is "
                        'named as people. Name the class head or person; or for one class, pass boxes="heads" or '
                        '"bodies".'
                    )
        if boxes:  # with classes of both kinds, it chooses between them
            named = {name for name in people if _named_kind(name) == boxes}
            self.kinds = dict.fromkeys(named or people, boxes)
        else:
            self.kinds = {name: _infer(name, classes[name]) for name in people}
        self.people = people

    def heads(self, label: Label) -> tuple[np.ndarray, np.ndarray]:
        """The label's (N,3) heads as x, y and size, and its (M,4) ignore regions."""
        sizes = label.sizes if len(label.sizes) else np.full(len(label.points), np.nan)
        heads = np.column_stack([label.points, sizes])
        if len(label.classes):
            heads = heads[[name in self.point_classes for name in label.classes]]
        boxes = [box for box in label.boxes if box.name in self.kinds and not box.is_crowd]
        if given := [_head(box, "heads") for box in label.boxes if box.is_head]:
            heads = np.vstack([heads, given])
        for name in sorted({box.name for box in boxes}, key=lambda name: (_rank(name) or 0, name)):
            own = [box for box in boxes if box.name == name]
            heads = np.vstack(
                [heads, *(_head(box, self.kinds[name]) for box in _unmarked(own, heads, self.kinds[name]))]
            )
        ignore = [box.corners for box in label.boxes if box.is_crowd and box.name in self.people]
        unread = [box.name for box in label.boxes if not box.is_outline and box.name not in self.people]
        if self.has_points and unread and not len(heads):
            raise ValueError(
                f"{label.origin}: {label.name} has only boxes of class {unread[0]!r}, where other pictures have "
                "points. If they are people, name the class head or person. If not, delete them."
            )
        return heads, np.array(ignore).reshape(-1, 4)


def _named_kind(name: str) -> str | None:
    rank = _rank(name)
    return None if rank is None else "heads" if rank < len(_HEADS) else "bodies"


def _infer(name: str, marks: Sequence[tuple[Label, Box]]) -> str:
    boxes = [box for _, box in marks if not box.is_crowd]
    if not boxes or any(box.keypoints is not None for box in boxes):
        return "bodies"
    left, top, right, bottom = np.array([box.corners for box in boxes]).T
    shape, kind = np.median((bottom - top) / (right - left).clip(1e-6)), _named_kind(name)
    if (kind == "heads" and 0.5 <= shape <= _TALLEST_HEAD) or (kind == "bodies" and shape >= _SHORTEST_BODY):
        return str(kind)
    raise ValueError(
        f"{marks[0][0].origin}: the boxes named {name!r} are {shape:.1f} times as tall as wide, so they could be "
        'heads or bodies. Pass boxes="heads" or boxes="bodies" (--boxes on the command line).'
    )


def _unmarked(boxes: Sequence[Box], heads: np.ndarray, kind: str) -> list[Box]:
    """The boxes whose person has no head among `heads` yet. Each head answers for one box."""
    free, kept = np.ones(len(heads), bool), []
    for box in boxes:
        left, top, right, bottom = box.corners
        bottom = bottom if kind == "heads" else (top + bottom) / 2
        inside = np.flatnonzero(free & ((heads[:, :2] >= (left, top)) & (heads[:, :2] <= (right, bottom))).all(1))
        if len(inside):
            free[inside[np.linalg.norm(heads[inside, :2] - _head(box, kind)[:2], axis=1).argmin()]] = False
        else:
            kept.append(box)
    return kept


def _head(box: Box, kind: str) -> tuple[float, float, float]:
    """A head box's centre; the centre of a body's face keypoints; or else a point near the body's top."""
    left, top, right, bottom = box.corners
    width, height = right - left, bottom - top
    if kind == "heads":
        return left + width / 2, top + height / 2, (width * height) ** 0.5
    size = max(width, height) / _HEADS_TALL
    if box.keypoints is not None:
        face, shoulders = (part[part[:, 2] > 0, :2] for part in (box.keypoints[:5], box.keypoints[5:7]))
        if len(face):
            centre = face.mean(0)
            neck = float(np.linalg.norm(shoulders.mean(0) - centre)) if len(shoulders) == 2 else size
            return centre[0], centre[1], max(1.5 * float(np.linalg.norm(np.ptp(face, axis=0))), neck)
    return left + width / 2, top + min(0.3 * height, max(size / 2, width / 5)), size
