"""Score a model on labelled pictures."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from . import metrics
from .datasets import CrowdDataset, Sample
from .inference import predict
from .io.images import load_image

GAME_LEVELS = (1, 2, 3)


def score_picture(
    model: nn.Module, sample: Sample, scale: float | None = None, max_side: int | None = None
) -> dict[str, Any]:
    """One picture's predicted count, and its true count and errors as far as its label gives them."""
    image = load_image(sample.path)
    if max_side is not None:
        scale = min(scale or 1.0, max_side / max(image.size))
    result = predict(model, image, scale=scale)
    row: dict[str, Any] = {"image": str(sample.path), "predicted": result.count, "scale": result.scale}
    if sample.ignore is not None:  # whoever is counted there has no label to be compared with
        density = result.density * torch.from_numpy(result.grid.shares(sample.labelled_mask(result.size).numpy()))
        result = replace(result, density=density, count=float(density.sum()))
        row["predicted"] = result.count
    if sample.count is not None:
        row |= {"true": sample.count, "error": result.count - sample.count}
    if sample.points is not None:
        row |= {f"game{level}": metrics.game(result, sample.points, level) for level in GAME_LEVELS}
    return row


def summarise(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """MAE, RMSE, NAE, bias and GAME over the labelled rows. A measure that is not defined is left out."""
    labelled = [row for row in rows if "true" in row]
    if not labelled:
        return {}
    predicted, true = [row["predicted"] for row in labelled], [row["true"] for row in labelled]
    scores = {measure.__name__: measure(predicted, true) for measure in (metrics.mae, metrics.rmse, metrics.nae)}
    for name, key in {"bias": "error", **{f"game{level}": f"game{level}" for level in GAME_LEVELS}}.items():
        scores[name] = sum(row.get(key, math.nan) for row in labelled) / len(labelled)
    return {name: value for name, value in scores.items() if not math.isnan(value)}


def evaluate(
    model: nn.Module,
    dataset: CrowdDataset | Iterable[Sample],
    *,
    scale: float | None = None,
    max_side: int | None = None,
) -> dict[str, Any]:
    """Run `predict` over a dataset, or over some of its `samples`.

    `max_side` is the papers' protocol: native size, shrunk where the longer side would pass it.

    Returns "mae", "rmse", "nae", "bias" and "game1" to "game3" as far as the labels allow, and "pictures", a list
    with each picture's own figures.
    """
    samples = dataset.samples if isinstance(dataset, CrowdDataset) else dataset
    rows = [score_picture(model, sample, scale, max_side) for sample in samples]
    return summarise(rows) | {"pictures": rows}
