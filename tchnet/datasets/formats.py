"""Readers for the benchmarks' and the labelling tools' files. Each returns no labels for a file of another kind."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from ..extras import require
from ..images import IMAGE_SUFFIXES
from .sample import Label, as_points


def read_mat(path: Path) -> list[Label]:
    """ShanghaiTech's `image_info`, or `annPoints` as in UCF_CC_50, UCF-QNRF and NWPU-Crowd."""
    io = require("scipy.io", "mat")
    try:
        content = io.loadmat(path, variable_names=("image_info", "annPoints"))
    except (OSError, ValueError, NotImplementedError, io.matlab.MatReadError) as error:
        raise ValueError(f"damaged, or not a MATLAB file of version 7 or older ({error})") from error
    if "annPoints" in content:
        points = content["annPoints"]
    elif "image_info" in content:
        points = content["image_info"]
        while points.size and points.dtype.kind in "OV":  # through the cell and the struct, to the first field
            names = points.dtype.names
            points = points["location" if "location" in names else names[0]] if names else points.flat[0]
    else:
        raise ValueError("holds neither image_info nor annPoints")
    return [Label(re.sub(r"^GT_|_ann$", "", path.stem, flags=re.IGNORECASE), as_points(points), path)]


def read_txt(path: Path) -> list[Label]:
    """JHU-Crowd++'s rows of `x y w h occlusion blur`, in a folder named gt."""
    if path.parent.name.lower() != "gt":
        return []
    rows = [line.split() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return [Label(path.stem, as_points([row[:2] for row in rows]), path)]


def read_json(path: Path) -> list[Label]:
    """NWPU-Crowd, LabelMe or Label Studio."""
    content = json.loads(path.read_bytes())
    if isinstance(content, list):
        return [_label_studio(task, path) for task in content if isinstance(task, dict) and "data" in task]
    if not isinstance(content, dict):
        return []
    if "shapes" in content:
        shapes = [shape for shape in content["shapes"] if len(shape["points"]) == 1 or shape["shape_type"] == "points"]
        points = [point for shape in shapes for point in shape["points"]]
        return [Label(path.stem, as_points(points), path, len(content["shapes"]) - len(shapes))]
    if "points" in content:
        points = [(point["x"], point["y"]) if isinstance(point, dict) else point for point in content["points"]]
        return [Label(path.stem, as_points(points), path)]
    return []


def _label_studio(task: dict[str, Any], path: Path) -> Label:
    urls = [url for url in (task["data"].get("image"), *task["data"].values()) if isinstance(url, str)]
    names = (unquote(url.partition("?d=")[2] or url.partition("?")[0]) for url in urls)  # ?d= is local storage
    if not (name := next((name for name in names if Path(name).suffix.lower() in IMAGE_SUFFIXES), None)):
        raise ValueError(f"the task with data {task['data']} names no picture")
    annotations = [item for item in task["annotations"] if not item.get("was_cancelled")]
    if len(annotations) != 1:
        raise ValueError(f"{name} has {len(annotations)} annotations, and needs exactly one")
    regions = [item for item in annotations[0]["result"] if "original_width" in item or "x" in item.get("value", ())]
    points = [
        (float(value["x"]) * item["original_width"] / 100, float(value["y"]) * item["original_height"] / 100)
        for item in regions
        if "x" in (value := item["value"]) and not value.keys() & {"height", "radiusX"}  # not a box or an ellipse
    ]
    return Label(name, as_points(points), path, len(regions) - len(points))


def read_xml(path: Path) -> list[Label]:
    """CVAT for images."""
    root = ElementTree.parse(path).getroot()
    if root.tag == "annotations" and root.find("track") is not None:
        raise ValueError("is a 'CVAT for video' export; export 'CVAT for images'")
    labels = []
    for image in root.findall("image"):
        points = [xy.split(",") for element in image.findall("points") for xy in element.attrib["points"].split(";")]
        other_shapes = sum(shape.tag not in ("points", "tag") for shape in image)
        labels.append(Label(image.attrib["name"], as_points(points), path, other_shapes))
    return labels
