"""YOLO: a text file for each picture, with rows of `class cx cy w h` in 0-1; or with a pose, or a polygon."""

from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ...io.images import IMAGE_SUFFIXES
from ..label import Box, Label, LabelFile, bounds

_NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt")


def read(file: LabelFile) -> list[Label]:
    path = file.path
    if path.name in _NAME_LISTS:
        return []
    if "labels" not in (folder.name.lower() for folder in path.parents[:3]):
        beside = any(path.with_suffix(s).exists() or path.with_suffix(s.upper()).exists() for s in IMAGE_SUFFIXES)
        if not beside or not all(row[0].isdigit() and len(row) > 4 for row in file.rows[:1]):
            return []
    if path.parent not in file.cache:
        file.cache[path.parent] = _settings(path.parent)
    settings = file.cache[path.parent]
    names = settings.get("names") or {}
    names = names if isinstance(names, dict) else dict(enumerate(names))
    boxes = []
    for line, row in enumerate(file.rows, 1):
        number, values = int(float(row[0])), np.array(row[1:], float)
        if names and number not in names:
            raise ValueError(f"row {line} has class {number}, which the list of names lacks")
        boxes.append(_box(str(names.get(number, f"class {number}")), values, settings.get("kpt_shape"), line))
    return [Label(path.stem, path, boxes=boxes, relative=True, absent_is_empty=True)]


def _box(name: str, values: np.ndarray, pose_shape: Any, line: int) -> Box:
    joints, fields = pose_shape or (17, 3)
    is_pose = len(values) == 4 + joints * fields
    if not is_pose and len(values) >= 6 and len(values) % 2 == 0:
        return Box(name, bounds(values.reshape(-1, 2)))
    if not is_pose and len(values) not in (4, 5):  # a fifth is a confidence
        raise ValueError(f"row {line} has {len(values) + 1} numbers, which is no box, pose or polygon")
    if np.abs(values[:4]).max() > 1.5:
        raise ValueError(f"row {line} is not in YOLO's units, which run from 0 to 1")
    keypoints = None
    if is_pose and joints == 17:
        keypoints = values[4:].reshape(17, fields)
        keypoints = keypoints if fields == 3 else np.column_stack([keypoints, (keypoints > 0).any(1)])
        name = "person" if name == "class 0" else name
    return Box(name, (*values[:2] - values[2:4] / 2, *values[:2] + values[2:4] / 2), keypoints)


def _settings(folder: Path) -> dict[str, Any]:
    """The nearest data.yaml, or list of class names."""
    for place in (folder, *folder.absolute().parents[:3]):
        for path in sorted(place.glob("*.y*ml"), key=lambda path: (path.stem != "data", path)):
            try:
                content = yaml.safe_load(path.read_bytes())
            except yaml.YAMLError as error:
                raise ValueError(f"{path} is not valid YAML: {error}") from error
            if isinstance(content, dict) and "names" in content:
                return content
        for path in filter(Path.is_file, (place / name for name in _NAME_LISTS)):
            return {"names": [line.strip() for line in LabelFile(path, {}).text.strip().splitlines()]}
    return {}
