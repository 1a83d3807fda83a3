"""The field's error measures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from .io.extras import require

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


def matches(predicted: Tensor | np.ndarray, true: Tensor | np.ndarray, radius: float | Values) -> int:
    """The largest number of one-to-one pairs of (N,2) points within `radius` pixels of each other.

    `radius` may have a value for each true head, as in NWPU-Crowd's protocol. Divide the result by the number predicted
    for precision, and by the true number for recall. Needs scipy.
    """
    radii = np.asarray(radius, np.float64)
    if radii.shape not in ((), (len(true),)) or not (radii >= 0).all():
        raise ValueError(f"radius must be one distance, or one for each of the {len(true)} true heads.")
    if not len(predicted) or not len(true):
        return 0
    spatial, sparse = require("scipy.spatial", "mat"), require("scipy.sparse", "mat")
    near = spatial.KDTree(np.asarray(predicted)).query_ball_point(np.asarray(true), radii)
    columns, starts = np.concatenate(near).astype(int), np.cumsum([0, *map(len, near)])
    graph = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(true), len(predicted)))
    return int((sparse.csgraph.maximum_bipartite_matching(graph) >= 0).sum())
