"""JHU-Crowd++: rows of `x y w h occlusion blur`, in a folder named gt."""

import math

from ..label import Label, LabelFile, as_points


def read(file: LabelFile) -> list[Label]:
    if file.path.parent.name.lower() != "gt":
        return []
    sizes = [math.sqrt(abs(float(row[2]) * float(row[3]))) if len(row) > 3 else math.nan for row in file.rows]
    return [Label(file.path.stem, file.path, as_points([row[:2] for row in file.rows]), sizes=sizes)]
