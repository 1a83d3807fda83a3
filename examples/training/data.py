"""Training batches. Each is a function of the seed and the step alone, so a resumed run sees the same ones."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from tchnet.datasets import CrowdDataset, Sample, collate, list_splits
from tchnet.io.images import load_image, to_tensor
from tchnet.layers.basic import FILL, STRIDE
from tchnet.losses.targets import neighbour_distance

from .augment import geometry, photometry
from .recipe import Data, Recipe

_PACKED, _HEAD_OVER_GAP = 24.0, 0.7  # heads under 24 px from their neighbours are about 0.7 of that gap in size


class Source(NamedTuple):
    name: str
    settings: Data
    train: list[Sample]
    val: list[Sample]


class Batch(NamedTuple):
    images: Tensor  # (B,3,H,W): uint8 crops, or whole pictures in [0,1]
    heads: list[Tensor]  # each (N,3) of x, y and size, or a count
    labelled: Tensor  # (B,1,h,w): 0 in the cells of ignore regions


def open_sources(root: Path, recipe: Recipe) -> list[Source]:
    """Each dataset's training and validation pictures. No test split is read."""
    sources = []
    for name, settings in recipe.data.items():
        place, boxes = root / name, settings.boxes or None
        train = CrowdDataset(place, "train", fold=recipe.fold if recipe.fold >= 0 else None, boxes=boxes).samples
        if "val" in list_splits(place):
            val = CrowdDataset(place, "val", boxes=boxes).samples
        else:
            val = train[recipe.holdout - 1 :: recipe.holdout] if recipe.holdout else []
            train = [sample for i, sample in enumerate(train, 1) if not val or i % recipe.holdout]
        if not train:
            raise ValueError(f"holdout = {recipe.holdout} leaves {place} with nothing to train on.")
        if recipe.loss != "count" and any(sample.points is None for sample in train):
            raise ValueError(f"{place} has counts but no points. Train on it with loss=count.")
        sources.append(Source(place.resolve().name, settings, train, val))
    return sources


def fingerprint(sources: Sequence[Source]) -> str:
    """A digest of the pictures' names and sizes on disk, and of all their labels."""
    digest = hashlib.sha256()
    for sample in (sample for source in sources for sample in source.train + source.val):
        digest.update(ascii((sample.path.name, sample.path.stat().st_size, sample.count)).encode())
        for values in (sample.points, sample.sizes, sample.ignore):
            digest.update(b"" if values is None else values.numpy().tobytes())
    return digest.hexdigest()


class Batches(torch.utils.data.Dataset):
    """Item `step` is this process's part of that step's batch."""

    def __init__(self, sources: Sequence[Source], recipe: Recipe, rank: int, size: int) -> None:
        self.sources, self.recipe, self.rank, self.size = sources, recipe, rank, size
        shares = np.array([source.settings.share for source in sources])
        self.shares = shares / shares.sum()
        self.geometry, self.photometry = geometry(recipe), photometry(recipe)
        self.heads: dict[Path, np.ndarray] = {}

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, step % (self.recipe.epoch or step + 1), self.rank])
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        spread = (np.arange(self.size) + rng.random()) / self.size  # so that each batch has the sources' mix
        chosen = [self.sources[i] for i in self.shares.cumsum().searchsorted(spread).tolist()]
        if self.recipe.loss == "count":
            return Batch(*collate([self._whole(source, rng) for source in chosen]), torch.ones(()))
        images, heads, labelled = zip(*(self._crop(source, rng) for source in chosen))
        together = torch.cat(heads).split([*map(len, heads)])  # a worker sends one block of memory much faster
        return Batch(torch.stack(images), list(together), torch.stack(labelled))

    def _whole(self, source: Source, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        sample = source.train[rng.integers(len(source.train))]
        picture = load_image(sample.path)
        picture.thumbnail((self.recipe.max_side,) * 2)
        return self.photometry(self.geometry(to_tensor(picture))) / 255, torch.tensor(sample.count)

    def _crop(self, source: Source, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        side = self.recipe.crop
        canvas = np.full((4, side, side), round(255 * FILL), np.uint8)  # the fourth is 1 where labelled
        canvas[3] = 1
        heads = torch.tensor(self._fill(canvas, source, rng), dtype=torch.float32)
        points = tv_tensors.KeyPoints(heads[:, :2] - 0.5, canvas_size=(side, side))  # v2 counts from pixels' centres
        image, mask, points = self.geometry(tv_tensors.Image(canvas[:3]), tv_tensors.Mask(canvas[3:]), points)
        heads[:, :2] = points.as_subclass(Tensor) + 0.5
        heads = heads[((heads[:, :2] >= 0) & (heads[:, :2] < side)).all(1)]
        centres = (torch.arange(0, side, STRIDE) + STRIDE // 2).clamp_max(side - 1)  # the edge may cut the last cell
        labelled = mask.as_subclass(Tensor)[:, centres[:, None], centres].float()
        labelled[0, heads[:, 1].long() // STRIDE, heads[:, 0].long() // STRIDE] = 1
        return self.photometry(image.as_subclass(Tensor).contiguous()), heads, labelled

    def _fill(self, canvas: np.ndarray, source: Source, rng: np.random.Generator) -> np.ndarray:
        """Draw a random part of a picture, and others in the room that it leaves. Returns their `_heads`."""
        recipe, sample = self.recipe, source.train[rng.integers(len(source.train))]
        picture, heads = load_image(sample.path), self._heads(sample)
        zoom = math.exp(rng.uniform(*np.log(source.settings.scales))) * min(1, recipe.max_side / max(picture.size))
        zoom *= 3 ** -rng.uniform(0.4, 1) if rng.random() < recipe.coarse_share else 1
        room, whole = np.array(canvas.shape[:0:-1]), np.array(picture.size)  # each is x, y
        width, height = size = np.clip(whole * zoom, 1, room).astype(int)
        box = np.minimum(size / zoom, whole)
        corner = rng.random(2) * (whole - box)
        if len(heads) and rng.random() < recipe.head_share:
            corner = np.clip(rng.choice(heads)[:2] - rng.random(2) * box, 0, whole - box)
        corner = corner.astype(int)
        region = (*corner, *(corner + box))
        canvas[:3, :height, :width] = to_tensor(picture.resize(tuple(size), Image.Resampling.BILINEAR, region))
        if sample.ignore is not None:
            mask = Image.fromarray(sample.labelled_mask(picture.size).byte().numpy())
            canvas[3, :height, :width] = mask.resize(tuple(size), Image.Resampling.NEAREST, region)
        heads = (heads - [*corner, 0]) * [*(size / box), zoom]
        parts = [heads[((heads[:, :2] >= 0) & (heads[:, :2] < size)).all(1)]]
        for left, top, rest in ((width, 0, canvas[:, :height, width:]), (0, height, canvas[:, height:])):
            if min(rest.shape[1:]) >= 64:
                parts.append(self._fill(rest, source, rng) + np.array([left, top, 0]))
        return np.concatenate(parts)

    def _heads(self, sample: Sample) -> np.ndarray:
        """(N,3) of x, y and size, which is NaN where it is unknown."""
        if sample.path not in self.heads:
            assert sample.points is not None and sample.sizes is not None
            sizes = sample.sizes
            if len(sizes) > 3 and sizes.isnan().all():
                gaps = neighbour_distance(sample.points)
                sizes = torch.where(gaps < _PACKED, _HEAD_OVER_GAP * gaps.clamp_min(2), math.nan)
            self.heads[sample.path] = np.column_stack([sample.points, sizes])
        return self.heads[sample.path]
