"""The field's error measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .extras import require

Values = Sequence[float] | np.ndarray | Tensor


def _errors(predicted: Values, true: Values) -> tuple[np.ndarray, np.ndarray]:
    a, b = (np.array([float(value) for value in values]) for values in (predicted, true))
    if len(a) != len(b) or not len(a):
        raise ValueError(f"Expected as many predictions as true counts, and at least one; got {len(a)} and {len(b)}.")
    return np.abs(a - b), b


def mae(predicted: Values, true: Values) -> float:
    """Mean absolute error."""
    return float(_errors(predicted, true)[0].mean())


def rmse(predicted: Values, true: Values) -> float:
    """Root mean squared error, which the papers' tables call MSE."""
    return float(np.sqrt(np.square(_errors(predicted, true)[0]).mean()))


def nae(predicted: Values, true: Values) -> float:
    """Mean of |error| / true count, over the pictures with people. NaN if there is none."""
    errors, counts = _errors(predicted, true)
    return float((errors[counts > 0] / counts[counts > 0]).mean()) if counts.any() else float("nan")


def game(result: Any, points: Tensor | np.ndarray, level: int) -> float:
    """One picture's grid average mean error: the absolute errors of 4^level equal regions, summed.

    `result` comes from `predict`. A point outside the picture belongs to the nearest region, so level 0 is the
    count's error.
    """
    xs, ys = (np.linspace(0, side, 2**level + 1) for side in result.size)
    x, y = np.asarray(points, dtype=np.float64).reshape(-1, 2).clip(0, result.size).T
    return float(np.abs(result.grid.between(xs, ys) - np.histogram2d(y, x, (ys, xs))[0]).sum())


def matches(predicted: Tensor | np.ndarray, true: Tensor | np.ndarray, radius: float) -> int:
    """The largest number of one-to-one pairs of (N,2) points within `radius` pixels of each other.

    Divide by the number predicted for precision, and by the true number for recall. Needs scipy.
    """
    if not len(predicted) or not len(true):
        return 0
    spatial, graphs = require("scipy.spatial", "mat"), require("scipy.sparse.csgraph", "mat")
    near = spatial.KDTree(np.asarray(predicted)).sparse_distance_matrix(
        spatial.KDTree(np.asarray(true)), radius, output_type="coo_matrix"
    )
    near.data[:] = 1
    return int((graphs.maximum_bipartite_matching(near.tocsr()) >= 0).sum())
