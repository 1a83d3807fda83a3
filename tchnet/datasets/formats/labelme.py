"""LabelMe: a JSON file beside each picture."""

import json
import math
from typing import Any

from ..label import Box, Label, LabelFile, as_points, bounds, stated_size


def read(file: LabelFile) -> list[Label]:
    if not file.has("shapes"):
        return []
    points, classes, boxes = [], [], []
    for shape in file.json["shapes"]:
        name, kind, vertices = shape.get("label") or "", shape.get("shape_type"), shape["points"]
        if len(vertices) == 1 or kind == "points":
            points += vertices
            classes += [name] * len(vertices)
        elif kind == "circle":
            (x, y), radius = vertices[0], math.dist(*vertices)
            boxes.append(Box(name, (x - radius, y - radius, x + radius, y + radius)))
        else:
            boxes.append(Box(name, bounds(vertices), is_outline=kind != "rectangle"))
    size = stated_size(file.json.get("imageWidth"), file.json.get("imageHeight"))
    return [Label(file.path.stem, file.path, as_points(points), classes, boxes=boxes, size=size)]


def write(label: Label, model: str) -> str:
    """The file for one picture, whose `name` is its path from the file's folder."""
    assert label.size
    shape: dict[str, Any] = {"label": "head", "group_id": None, "shape_type": "point", "flags": {}}
    shape["description"] = f"model-labelled by {model}"
    content = {
        "version": "5.5.0",
        "flags": {"model-labelled": True},
        "shapes": [shape | {"points": [point]} for point in label.points.tolist()],
        "imagePath": label.name,
        "imageData": None,
        "imageHeight": label.size[1],
        "imageWidth": label.size[0],
    }
    return json.dumps(content, indent=1)
