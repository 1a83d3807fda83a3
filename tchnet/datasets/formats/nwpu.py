"""NWPU-Crowd. Its labelling tool marks a large head with a box in place of a point; its release has both for each."""

import math

from ..label import Box, Label, LabelFile, as_points, bounds


def read(file: LabelFile) -> list[Label]:
    if not file.has("points") and not file.has("human_num"):
        return []
    content = file.json
    points = as_points([(p["x"], p["y"]) if isinstance(p, dict) else p for p in content.get("points") or []])
    drawn = content.get("boxes") or []
    corners = [[box[key] for key in ("sx", "sy", "ex", "ey")] if isinstance(box, dict) else box for box in drawn]
    boxes = [bounds([box[:2], box[2:4]]) for box in corners]
    total = content.get("human_num")
    if len(boxes) == len(points) and (int(total) == len(points) if total else not drawn or corners == drawn):
        sizes = [math.sqrt((right - left) * (bottom - top)) for left, top, right, bottom in boxes]
        return [Label(file.path.stem, file.path, points, sizes=sizes)]
    if total is not None and int(total) != len(points) + len(boxes):
        raise ValueError(f"human_num is {total}, but it has {len(points)} points and {len(boxes)} boxes")
    return [Label(file.path.stem, file.path, points, boxes=[Box("head", box, is_head=True) for box in boxes])]
