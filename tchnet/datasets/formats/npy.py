"""An N×2 array beside each picture, as DM-Count's preprocessing writes. A third column is left out."""

import numpy as np

from ..label import Label, LabelFile, as_points


def read(file: LabelFile) -> list[Label]:
    array = np.load(file.path, mmap_mode="r")
    if array.size and (array.ndim != 2 or array.shape[1] not in (2, 3)):  # such as a density map
        return []
    return [Label(file.path.stem, file.path, as_points(np.array(array[:, :2]) if array.size else []))]
