"""Label Studio: the JSON and JSON-MIN exports, and tasks with predictions to import. Coordinates are in percent."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ...io.images import IMAGE_SUFFIXES
from ..label import Box, Label, LabelFile, as_points, bounds, stated_size


def read(file: LabelFile) -> list[Label]:
    tasks = [task for task in file.json if isinstance(task, dict)] if isinstance(file.json, list) else []
    labels = []
    for task in tasks:
        if isinstance(task.get("data"), dict):
            name = _picture(task["data"])
            # A file to import has predictions alone. In an export, they are not yet anyone's labels.
            annotations = task.get("annotations", task.get("predictions", []))
            kept = [item for item in annotations if not item.get("was_cancelled")]
            kept = [item for item in kept if item.get("ground_truth")] or kept
            if len(kept) > 1:
                raise ValueError(f"{name} has {len(kept)} annotations. Keep one, or mark one as ground truth")
            if kept:
                labels.append(_label(name, _regions(kept[0]["result"]), file.path))
            elif annotations or task.get("cancelled_annotations"):
                labels.append(Label(name, file.path, skipped=True))
        elif "annotation_id" in task or any(_minimal_regions(task)):
            label = _label(_picture(task), _minimal_regions(task), file.path)
            if task.get("annotation_id") != "":  # which a task has until it is labelled
                label.skipped = bool(task.get("was_cancelled"))
                labels.append(label)
    return labels


def _picture(data: dict[str, Any]) -> str:
    urls = [url for url in (data.get("image"), *data.values()) if isinstance(url, str)]
    names = (unquote(url.partition("?d=")[2] or url.partition("?")[0]) for url in urls)  # ?d= is local storage
    if not (name := next((name for name in names if Path(name).suffix.lower() in IMAGE_SUFFIXES), None)):
        raise ValueError(f"the task with data {str(data)[:200]} names no picture")
    return name


def _regions(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A region's shape, class and attributes can be separate results with one id."""
    regions: dict[Any, dict[str, Any]] = {}
    for number, result in enumerate(results):
        regions.setdefault(result.get("id") or number, {}).update(result | result.get("value", {}))
    return list(regions.values())


def _minimal_regions(task: dict[str, Any]) -> list[dict[str, Any]]:
    """JSON-MIN has no ids, so a region that stands under two controls is known by its place."""
    regions: dict[str, dict[str, Any]] = {}
    for values in (value for value in task.values() if isinstance(value, list)):
        for value in values:
            if isinstance(value, dict) and "original_width" in value:
                regions.setdefault(str([value.get(key) for key in ("x", "y", "height", "points")]), {}).update(value)
    return list(regions.values())


def _label(name: str, regions: Sequence[dict[str, Any]], path: Path) -> Label:
    points, classes, boxes, size = [], [], [], None
    for region in regions:
        kind = next((value[0] for key, value in region.items() if key.endswith("labels") and value), "")
        size = stated_size(region.get("original_width"), region.get("original_height")) or size
        if "points" in region:
            boxes.append(Box(kind, bounds(as_points(region["points"]) / 100), is_outline=True))
        elif "rle" in region:
            raise ValueError(f"{name} has a brush mask, which is not read. Use keypoints or rectangles")
        elif "x" in region:
            x, y = as_points([(region["x"], region["y"])])[0] / 100
            width, height, rx, ry = (
                float(region.get(key) or 0) / 100 for key in ("width", "height", "radiusX", "radiusY")
            )
            if height or rx:
                boxes.append(Box(kind, (x - rx, y - ry, x + width + rx, y + height + ry)))
            else:
                points.append((x, y))
                classes.append(kind)
    return Label(name, path, as_points(points), classes, boxes=boxes, size=size, relative=True)


def write(labels: Sequence[Label], model: str) -> str:
    tasks = []
    for label in labels:
        assert label.size
        region = {"type": "keypointlabels", "from_name": "label", "to_name": "image", "image_rotation": 0}
        region |= {"original_width": label.size[0], "original_height": label.size[1]}
        results = [
            region | {"id": f"head{i}", "value": {"x": x, "y": y, "width": 0.5, "keypointlabels": ["head"]}}
            for i, (x, y) in enumerate((label.points / label.size * 100).round(4).tolist())
        ]
        prediction = {"model_version": f"model-labelled by {model}", "result": results}
        tasks.append({"data": {"image": f"/data/local-files/?d={quote(label.name)}"}, "predictions": [prediction]})
    return json.dumps(tasks, indent=1)
