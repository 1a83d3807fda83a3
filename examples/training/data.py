"""Training batches. Each is a function of the seed and the step alone, so a resumed run sees the same ones."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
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
    images: Tensor  # (B,3,H,W) in [0,1]
    heads: list[Tensor]  # each (N,3) of x, y and size, or a count
    labelled: Tensor  # (B,1,h,w): 0 in the cells of ignore regions
    taught: Tensor  # (B,1,h,w): the teacher's density in those cells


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
    """Item `step` is this process's part of that step's batch. `taught` has the teacher's (M,3) x, y and people."""

    def __init__(
        self, sources: Sequence[Source], recipe: Recipe, rank: int, size: int, taught: dict[Path, Tensor]
    ) -> None:
        self.sources, self.recipe, self.rank, self.size, self.taught = sources, recipe, rank, size, taught
        shares = np.array([source.settings.share for source in sources])
        self.shares = shares / shares.sum()
        self.geometry, self.photometry = geometry(recipe), photometry(recipe)
        self.marks: dict[Path, Tensor] = {}

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, step % (self.recipe.epoch or step + 1), self.rank])
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        spread = (np.arange(self.size) + rng.random()) / self.size  # so that each batch has the sources' mix
        chosen = [self.sources[i] for i in self.shares.cumsum().searchsorted(spread).tolist()]
        if self.recipe.loss == "count":
            return Batch(*collate([self._whole(source, rng) for source in chosen]), torch.ones(()), torch.zeros(()))
        images, heads, labelled, taught = zip(*(self._crop(source, rng) for source in chosen))
        return Batch(torch.stack(images) / 255, list(heads), torch.stack(labelled), torch.stack(taught))

    def _whole(self, source: Source, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        sample = source.train[rng.integers(len(source.train))]
        picture = load_image(sample.path)
        picture.thumbnail((self.recipe.max_side,) * 2)
        return self.photometry(self.geometry(to_tensor(picture))) / 255, torch.tensor(sample.count)

    def _crop(self, source: Source, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        side = self.recipe.crop
        canvas = torch.full((4, side, side), round(255 * FILL), dtype=torch.uint8)  # the fourth is 1 where labelled
        canvas[3] = 1
        marks = self._fill(canvas, source, rng)
        points = tv_tensors.KeyPoints(marks[:, :2] - 0.5, canvas_size=(side, side))  # v2 counts from pixels' centres
        image, mask, points = self.geometry(tv_tensors.Image(canvas[:3]), tv_tensors.Mask(canvas[3:]), points)
        marks[:, :2] = points.as_subclass(Tensor) + 0.5
        marks = marks[((marks[:, :2] >= 0) & (marks[:, :2] < side)).all(1)]
        heads, cells = marks[marks[:, 3].isnan(), :3], (marks[:, 1] // STRIDE, marks[:, 0] // STRIDE)
        labelled = F.avg_pool2d(mask.as_subclass(Tensor).float(), STRIDE, ceil_mode=True).round()
        labelled[0, heads[:, 1].long() // STRIDE, heads[:, 0].long() // STRIDE] = 1
        taught = torch.zeros_like(labelled[0]).index_put_([c.long() for c in cells], marks[:, 3].nan_to_num(), True)
        return self.photometry(image.as_subclass(Tensor).contiguous()), heads, labelled, taught * (1 - labelled)

    def _fill(self, canvas: Tensor, source: Source, rng: np.random.Generator) -> Tensor:
        """Draw a random part of a picture, and others in the room that it leaves. Returns their `_marks`."""
        recipe, sample = self.recipe, source.train[rng.integers(len(source.train))]
        picture, marks = load_image(sample.path), self._marks(sample)
        zoom = math.exp(rng.uniform(*np.log(source.settings.scales))) * min(1, recipe.max_side / max(picture.size))
        zoom *= 3 ** -rng.uniform(0.4, 1) if rng.random() < recipe.coarse_share else 1
        room, whole = np.array(canvas.shape[:0:-1]), np.array(picture.size)  # each is x, y
        width, height = size = np.clip(whole * zoom, 1, room).astype(int)
        box = np.minimum(size / zoom, whole)
        corner = rng.random(2) * (whole - box)
        if sample.count and rng.random() < recipe.head_share:
            corner = np.clip(marks[rng.integers(int(sample.count)), :2].numpy() - rng.random(2) * box, 0, whole - box)
        corner = corner.astype(int)
        region = (*corner, *(corner + box))
        canvas[:3, :height, :width] = to_tensor(picture.resize(tuple(size), Image.Resampling.BILINEAR, region))
        if sample.ignore is not None:
            mask = Image.fromarray(sample.labelled_mask(picture.size).byte().numpy())
            canvas[3, :height, :width] = torch.tensor(
                np.array(mask.resize(tuple(size), Image.Resampling.NEAREST, region))
            )
        marks = (marks - marks.new_tensor([*corner, 0, 0])) * marks.new_tensor([*(size / box), zoom, 1])
        parts = [marks[((marks[:, :2] >= 0) & (marks[:, :2] < torch.tensor(size))).all(1)]]
        for left, top, rest in ((width, 0, canvas[:, :height, width:]), (0, height, canvas[:, height:])):
            if min(rest.shape[1:]) >= 64:
                parts.append(self._fill(rest, source, rng) + marks.new_tensor([left, top, 0, 0]))
        return torch.cat(parts)

    def _marks(self, sample: Sample) -> Tensor:
        """(N,4) of x, y, a head's size and NaN; then the teacher's rows of x, y, NaN and a share of a person."""
        if sample.path not in self.marks:
            assert sample.points is not None and sample.sizes is not None
            sizes, taught = sample.sizes, self.taught.get(sample.path, torch.empty(0, 3))
            if len(sizes) > 3 and sizes.isnan().all():
                gaps = neighbour_distance(sample.points)
                sizes = torch.where(gaps < _PACKED, _HEAD_OVER_GAP * gaps.clamp_min(2), math.nan)
            heads = F.pad(torch.column_stack([sample.points, sizes]), (0, 1), value=math.nan)
            self.marks[sample.path] = torch.cat([heads, F.pad(taught, (0, 1), value=math.nan)[:, [0, 1, 3, 2]]])
        return self.marks[sample.path]
