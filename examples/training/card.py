"""The part of a model card that a training run can write by itself."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import PurePath
from typing import Any

from .data import Source
from .recipe import Recipe


def describe_run(recipe: Recipe, sources: Sequence[Source], scores: dict[str, Any], step: int, compute: str) -> str:
    """Markdown on the data, the validation scores and the settings."""
    lines = ["## Data and validation scores", ""]
    lines += ["| data | training pictures | validation pictures | MAE | RMSE |", "|---|---|---|---|---|"]
    for source in sources:
        cells = [f"{scores[source.name][key]:.2f}" if source.name in scores else "-" for key in ("mae", "rmse")]
        lines.append(f"| {source.name} | {len(source.train)} | {len(source.val)} | {' | '.join(cells)} |")
    settings = json.dumps(_without_folders(asdict(recipe)))
    lines += ["", "## Recipe", "", f"The weight average at step {step}, after {compute}.", "", f"`{settings}`"]
    return "\n".join(lines)


def _without_folders(value: Any) -> Any:
    """Cards get published, so an absolute path keeps only its last part."""
    if isinstance(value, dict):
        return {_without_folders(key): _without_folders(item) for key, item in value.items()}
    return PurePath(value).name if isinstance(value, str) and PurePath(value).is_absolute() else value
