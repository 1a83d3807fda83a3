"""Bring a label's coordinates into pixels of the upright picture, and refuse those that cannot be right."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..io.images import read_size
from .label import Label, bounds

_FLIPS = {5: (0, 0), 6: (1, 0), 7: (1, 1), 8: (0, 1)}  # of x and y once they are swapped, by EXIF orientation


def in_pixels(label: Label, picture: Path) -> Label:
    """The label on `picture` as it is now. A stated size shows a resized copy, or a tool that ignored EXIF."""
    if not len(label.points) and not label.boxes:
        return label
    (width, height), orientation = read_size(picture)
    size, stated = np.array([width, height]), np.array(label.size or (width, height), float)
    turned = not _same_shape(stated, size)
    if turned and not (orientation in _FLIPS and _same_shape(stated[::-1], size)):
        raise ValueError(
            f"{label.origin}: {label.name} was labelled at {stated[0]:g}×{stated[1]:g}, "
            f"but {picture} is {width}×{height}. Use the picture that was labelled."
        )

    def place(xy: np.ndarray) -> np.ndarray:
        if turned:
            return np.abs(_FLIPS[orientation] - (xy if label.relative else xy / stated)[:, ::-1]) * size
        return xy * (size if label.relative else size / stated)

    boxes = []
    for box in label.boxes:
        keypoints = box.keypoints
        if keypoints is not None:
            keypoints = np.column_stack([place(keypoints[:, :2]), keypoints[:, 2]])
        boxes.append(box._replace(corners=bounds(place(np.reshape(box.corners, (2, 2)))), keypoints=keypoints))
    label = replace(label, points=place(label.points), boxes=boxes)
    _check(label, picture, size)
    return label


def _same_shape(a: np.ndarray, b: np.ndarray) -> bool:
    return bool(abs(np.log(a[0] * b[1] / (a[1] * b[0]))) < 0.005 + 1 / min(*a, *b))


def _check(label: Label, picture: Path, size: np.ndarray) -> None:
    centres = np.array([box.corners for box in label.boxes]).reshape(-1, 2, 2).mean(1)
    marks = np.unique(np.vstack([label.points, centres]), axis=0)
    if size.min() > 8 and np.abs(marks).max() <= 1 and (marks % 1).any():
        raise ValueError(
            f"{label.origin}: the coordinates for {label.name} all lie between 0 and 1. "
            "Multiply them by the picture's width and height, to give pixels."
        )
    outside = int((np.abs(marks / size - 0.5) > 0.53).any(1).sum())  # the benchmarks have a few strays
    if outside > len(marks) / 2 or outside > max(2, len(marks) / 5):
        raise ValueError(
            f"{label.origin}: {outside} of the {len(marks)} marks lie outside {picture}, which is "
            f"{size[0]}×{size[1]}. Were they made on a larger or turned copy, or are x and y swapped?"
        )
