"""Training batches. Each is a function of the seed and the step alone, so a resumed run sees the same ones."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tchnet
from placed_people import PlacedPeople
from recipe import Recipe
from scenery import islands, log_uniform
from tchnet.datasets import CrowdDataset, Sample, list_splits
from tchnet.images import load_image
from tchnet.losses.targets import neighbour_distance
from tchnet.tiling import FILL, View

_CLOSEST_HEADS = 5.0  # pixels; zooming out stops before a picture's typical heads are nearer than this
_PACKED = 32**2  # a crop is packed if it has fewer pixels than this for each head


class Source(NamedTuple):
    name: str
    share: float
    train: list[Sample]
    val: list[Sample]


def open_sources(root: Path, recipe: Recipe) -> list[Source]:
    """Each dataset's training and validation pictures. No test split is opened."""
    sources = []
    for name, share in recipe.data.items():
        place = root / name
        train = CrowdDataset(place, "train", fold=recipe.fold if recipe.fold >= 0 else None).samples
        if "val" in list_splits(place):
            val = CrowdDataset(place, "val").samples
        else:
            val = train[recipe.holdout - 1 :: recipe.holdout] if recipe.holdout else []
            train = [sample for sample in train if sample not in val]
        if not train:
            raise ValueError(f"holdout = {recipe.holdout} leaves {place} with nothing to train on.")
        if recipe.loss != "count" and any(sample.points is None for sample in train):
            raise ValueError(f"{place} has counts but no points. Train on it with loss=count.")
        sources.append(Source(place.resolve().name, share, train, val))
    return sources


class Picture(NamedTuple):
    pixels: Tensor  # (3,H,W) uint8
    points: np.ndarray
    least_zoom: float


class Crops(torch.utils.data.Dataset):
    """Item `step` is this process's part of that step's batch: (B,3,H,W) in [0,1], and B point sets or counts."""

    def __init__(
        self,
        sources: Sequence[Source],
        recipe: Recipe,
        model: nn.Module,
        device: torch.device,
        rank: int,
        size: int,
        people: PlacedPeople | None = None,
    ) -> None:
        self.recipe, self.rank, self.size, self.people = recipe, rank, size, people
        self.device = torch.device("cpu") if recipe.workers else device
        self.sources = [source if recipe.rejoin_after < 1 else source._replace(val=[]) for source in sources]
        self.samples = [sample for source in self.sources for sample in source.train + source.val]
        self.draw_from(validation=False)
        self.scales = [tchnet.predict(model, s.path).scale if recipe.auto_scale else None for s in self.samples]
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            self.held = [] if recipe.workers else list(pool.map(self._load, range(len(self.samples))))

    def draw_from(self, *, validation: bool) -> None:
        """Set whether the validation pictures are drawn too, as they are after `rejoin_after`."""
        used = [np.repeat([1.0, validation], [len(source.train), len(source.val)]) for source in self.sources]
        shares = np.concatenate([source.share * flags / flags.sum() for source, flags in zip(self.sources, used)])
        self.shares = shares / shares.sum()
        self.empty = np.flatnonzero((shares > 0) & [sample.count == 0 for sample in self.samples])

    def _load(self, index: int) -> Picture:
        sample = self.samples[index]
        image = load_image(sample.path)
        view = View(image, self.scales[index] or min(1, self.recipe.max_side / max(image.size)))
        points = torch.empty(0, 2) if sample.points is None else sample.points
        points = points * torch.tensor([view.width / image.width, view.height / image.height])
        least_zoom = 0.0
        if self.recipe.wide_share and len(points) > 3:
            least_zoom = _CLOSEST_HEADS / max(1, float(neighbour_distance(points).median()))
        pixels = view.crop((0, 0, view.width, view.height)).to(self.device)
        return Picture(pixels, points.numpy(), min(least_zoom, self.recipe.scales[0]))

    def _picture(self, index: int) -> Picture:
        return self.held[index] if self.held else self._load(index)

    def __getitem__(self, step: int) -> tuple[Tensor, list[Tensor]]:
        rng = np.random.default_rng([self.recipe.seed, step, self.rank])
        chosen = rng.choice(len(self.samples), self.size, p=self.shares)
        if self.recipe.loss != "count":
            return self.cut(chosen, self.recipe.crop, rng)
        pictures = [self._picture(index).pixels for index in chosen]
        images = self._canvas(self.size, *np.max([pixels.shape[1:] for pixels in pictures], axis=0))
        for image, pixels in zip(images, pictures):
            image[:, : pixels.shape[1], : pixels.shape[2]] = pixels.flip(2) if rng.random() < 0.5 else pixels
        return images / 255, [torch.tensor(self.samples[index].count) for index in chosen]

    def cut(self, chosen: np.ndarray, side: int, rng: np.random.Generator) -> tuple[Tensor, list[Tensor]]:
        """A square crop of each of the `samples` at these indices, and its heads."""
        images, targets = self._canvas(len(chosen), side, side), []
        for image, index in zip(images, chosen):
            points = self._draw(image, self._picture(index), rng)
            packed = len(points) * _PACKED > image[0].numel()
            if self.recipe.turn_share and packed and rng.random() < self.recipe.turn_share:
                points = _turn(image, points, rng)
            if len(self.empty) and len(points) and rng.random() < self.recipe.paste_share:
                points = self._cover(image, points, rng)
            if self.recipe.island_share and len(self.empty) and packed and rng.random() < self.recipe.island_share:
                points = self._surround(image, points, rng)
            if self.people and not len(points) and rng.random() < self.recipe.place_share:
                place = self.people.crowd if rng.random() < self.recipe.far_share else self.people.few
                points = place(drawn := image.cpu(), rng)
                image.copy_(drawn)
            targets.append(torch.from_numpy(points.astype(np.float32)))
        return images / 255, targets

    def _canvas(self, number: int, height: int, width: int) -> Tensor:
        return torch.full((number, height, width, 3), FILL * 255, device=self.device).permute(0, 3, 1, 2)

    def _draw(self, canvas: Tensor, picture: Picture, rng: np.random.Generator) -> np.ndarray:
        """Fill `canvas` with a random part of the picture, and return the heads on it."""
        recipe, (pixels, points, least_zoom) = self.recipe, picture
        low, high = recipe.wide_scales if rng.random() < recipe.wide_share else recipe.scales
        zoom = log_uniform(rng, max(low, least_zoom), high)
        zooms = zoom * np.exp(rng.uniform(-1, 1) * recipe.stretch * np.array([0.5, -0.5]) if recipe.stretch else 0)
        room, whole = np.array(canvas.shape[:0:-1]), np.array(pixels.shape[:0:-1])  # each is x, y
        box = np.clip(np.round(room / zooms), 1, whole).astype(int)
        if len(points) and rng.random() < recipe.head_share:
            corner = points[rng.integers(len(points))] - rng.random(2) * box
        else:
            corner = rng.random(2) * (whole - box + 1)
        left, top = corner = np.clip(corner, 0, whole - box).astype(int)
        width, height = size = np.where(box < whole, room, np.clip(np.round(box * zooms), 1, room)).astype(int)
        part = pixels[None, :, top : top + box[1], left : left + box[0]]
        part = part if part.is_cpu else part.float()  # only the CPU resizes bytes, and it is much faster at them
        part = F.interpolate(part, (int(height), int(width)), mode="bilinear", antialias=zoom < 1)[0]
        points = (points - corner) * (size / box)
        points = points[((points >= 0) & (points < size)).all(1)]
        if rng.random() < 0.5:
            part, points[:, 0] = part.flip(2), np.minimum(width - points[:, 0], width - 0.01)
        canvas[:, :height, :width] = part
        return points

    def _cover(self, canvas: Tensor, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Hide one corner behind a picture of nobody, so that "empty" is learnt of regions and not of scenes."""
        side = canvas.shape[1]
        size = rng.integers(side // 4, side * 3 // 4, 2)
        left, top = corner = rng.integers(2, size=2) * (side - size)
        patch = canvas[:, top : top + size[1], left : left + size[0]].fill_(FILL * 255)
        self._draw(patch, self._picture(rng.choice(self.empty)), rng)
        return points[~((points >= corner) & (points < corner + size)).all(1)]

    def _surround(self, canvas: Tensor, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Leave islands of the crowd in a picture of nobody. Otherwise only negatives.py's collages have islands."""
        scene = torch.full_like(canvas, FILL * 255)
        self._draw(scene, self._picture(rng.choice(self.empty)), rng)
        hidden = (0.5 - 30 * islands((canvas.shape[2], canvas.shape[1]), rng)).clip(0, 1)
        canvas.lerp_(scene, torch.from_numpy(hidden).to(canvas))
        return points[hidden[*points.astype(int).T[::-1]] < 0.5]


def _turn(canvas: Tensor, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Turn a square crop by one to three quarters, in place, and return its heads."""
    quarters = int(rng.integers(1, 4))
    canvas.copy_(canvas.rot90(quarters, (1, 2)))
    for _ in range(quarters):
        points = np.stack([points[:, 1], canvas.shape[1] - np.maximum(points[:, 0], 0.01)], axis=1)
    return points
