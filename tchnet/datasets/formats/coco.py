"""COCO: one JSON file of `images`, `annotations` and `categories`, with boxes and perhaps keypoints."""

import numpy as np

from ..label import Box, Label, LabelFile, as_points, stated_size


def read(file: LabelFile) -> list[Label]:
    if not file.has("images", "annotations", "categories"):
        return []
    content = file.json
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    labels = {
        image["id"]: Label(
            str(image["file_name"]), file.path, size=stated_size(image.get("width"), image.get("height"))
        )
        for image in content["images"]
    }
    if len(labels) < len(content["images"]):
        raise ValueError("gives two images the same id")
    points: dict[object, list[tuple[str, list[float]]]] = {}
    for item in content["annotations"]:
        if item["image_id"] not in labels or item["category_id"] not in names:
            raise ValueError(f"annotation {item.get('id')} has an image_id or category_id that is not listed")
        name, keypoints = names[item["category_id"]], np.array(item.get("keypoints") or [], float).reshape(-1, 3)
        if len(keypoints) == 1 and keypoints[0, 2]:  # a skeleton of one point: the head
            points.setdefault(item["image_id"], []).append((name, keypoints[0, :2].tolist()))
            continue
        x, y, width, height = map(float, item["bbox"])
        pose = keypoints if len(keypoints) == 17 else None
        box = Box(name, (x, y, x + width, y + height), pose, is_crowd=bool(int(item.get("iscrowd") or 0)))
        labels[item["image_id"]].boxes.append(box)
    for key, marks in points.items():
        labels[key].classes, labels[key].points = [name for name, _ in marks], as_points([xy for _, xy in marks])
    return list(labels.values())
