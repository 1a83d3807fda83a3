"""A teacher's density in the ignore regions, where people are unlabelled."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

import tchnet
from tchnet.io.outputs import replacing

from .data import Source
from .recipe import Recipe


def teacher_maps(recipe: Recipe, sources: Sequence[Source], device: torch.device, cache: Path) -> dict[Path, Tensor]:
    """For each picture with an ignore region, (M,3) of the x, y and people of its cells. They are kept in `cache`."""
    paths = [sample.path for source in sources for sample in source.train if sample.ignore is not None]
    if not cache.exists():
        model, maps = tchnet.optimize(tchnet.load_model(recipe.teacher).to(device)), []
        for result in tqdm(
            tchnet.predict_many(model, paths, scale=recipe.teacher_scale or None), "teacher", len(paths)
        ):
            xs, ys = (torch.tensor(edges[1:] + edges[:-1]).float() / 2 for edges in (result.grid.xs, result.grid.ys))
            rows, columns = (result.density > 1e-4).nonzero().T
            maps.append(torch.column_stack([xs[columns], ys[rows], result.density[rows, columns]]))
        with replacing(cache) as partial:
            torch.save(maps, partial)
    return dict(zip(paths, torch.load(cache), strict=True))
