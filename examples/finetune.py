"""Adapt a model to your own pictures. This file needs only `pip install "tchnet[train]"`, and may be copied anywhere.

    python finetune.py --data FOLDER --out FOLDER [--model tchnet_dino] [--minutes 10]

The labels are points, boxes or counts, in any format that CrowdDataset reads. A "val" split is held out, or else
every fifth picture. A "test" split is never opened.
"""

import argparse
import copy
import math
import random
import sys
import time
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor, nn
from torchvision.transforms import v2
from tqdm import tqdm

import tchnet
from tchnet import losses
from tchnet.datasets import CrowdDataset, Sample, collate, list_splits
from tchnet.deploy.channels import drop_unread_channels, widen
from tchnet.inference.scale import choose_scales
from tchnet.layers.basic import FILL

CROP, BATCH = 256, 4
KEEP = 0.25  # the start's share in the tuned weights


def smooth_noise(channels: int, knots: int, side: int) -> Tensor:
    return F.interpolate(torch.randn(1, channels, knots, knots), (side, side), mode="bicubic")[0]


def random_colour(tint: Tensor) -> tuple[int, ...]:
    """Mostly dull and often dark, as in a photo."""
    hue = torch.rand(3).lerp(torch.ones(1), random.random() ** 0.4) * tint
    return tuple((255 * hue * random.choice((0.3, 1, 1.3)) * random.random() ** 0.7).int().tolist())


def draw_shape(pen: ImageDraw.ImageDraw, shape: str, x: float, y: float, radius: float, palette: list[Any]) -> None:
    fill, rim = random.choices(palette, k=2)
    if shape == "line":
        pen.line([x, y, random.gauss(x, 3 * radius), random.gauss(y, 3 * radius)], fill, random.randint(1, 8))
    elif shape == "polygon":
        pen.polygon([(random.gauss(x, radius), random.gauss(y, radius)) for _ in range(4)], fill)
    else:
        dx, dy = (radius * random.lognormvariate(0, 0.35) for _ in range(2))
        getattr(pen, shape)([x - dx, y - dy, x + dx, y + dy], fill, rim, random.randint(0, 3))


def draw_heap(pen: ImageDraw.ImageDraw, size: int, palette: list[Any]) -> None:
    """Head-sized blobs, like flowers or patterned cloth, which a tuned model would take for a crowd."""
    radius = random.uniform(6, 28)
    for _ in range(int(random.uniform(0.05, 0.5) * (size / radius) ** 2)):
        draw_shape(pen, "ellipse", size * random.random(), size * random.random(), radius, palette)


def draw_furniture(pen: ImageDraw.ImageDraw, size: int, palette: list[Any]) -> None:
    """Groups of shapes of all sizes, like the knobs and lamps that it would take for lone heads."""
    reaches = [min(300, 14 * random.paretovariate(1.4)) for _ in range(random.randint(10, 80))]
    for reach in sorted(reaches, reverse=True):
        centre = size * random.random(), size * random.random()
        for shape in random.choices(("ellipse", "rectangle", "polygon", "line"), (3, 3, 2, 2), k=random.randint(1, 8)):
            x, y = (random.gauss(value, reach / 2) for value in centre)
            draw_shape(pen, shape, x, y, reach * random.uniform(0.1, 1), palette)


def empty_scene(side: int) -> Tensor:
    """A generated picture of nobody: shapes drawn at twice the size, then blurred, bent and shaded."""
    tint, heap = 1 - torch.rand(3) * torch.tensor([0, 0.3, 0.5]), random.random() < 0.3
    palette = [random_colour(tint) for _ in range(random.randint(4, 20))]
    picture = Image.new("RGB", (2 * side, 2 * side), palette[0])
    (draw_heap if heap else draw_furniture)(ImageDraw.Draw(picture), 2 * side, palette)
    picture = picture.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 2))).reduce(2)
    knots, bend = (random.choice((24, 48, 96)), 1) if heap else (random.choice((4, 8, 24)), random.uniform(0, 0.1))
    grid = F.affine_grid(torch.eye(2, 3)[None], [1, 3, side, side], False)
    grid += smooth_noise(2, knots, side).permute(1, 2, 0) * bend / knots
    image = F.grid_sample(v2.functional.pil_to_tensor(picture)[None] / 255, grid, "bicubic", "reflection", False)[0]
    for knots in (4, 16, 48, 128):
        image *= (random.random() ** 2 / knots**0.5 * smooth_noise(1, knots, side)).exp()
    return image.clamp(0, 1)


def false_heads(density: Tensor) -> Tensor:
    """The loss in an empty scene. The logarithm resists a rise long before it would show in the count."""
    return (density.sum() + 0.01).sqrt() + 10 * (density / 1e-7).log1p().mean()


@torch.no_grad()
def scale_of(model: nn.Module, image: Tensor) -> float:
    """The scale at which `predict` would count a picture, for a fraction of the cost."""
    return choose_scales(model, [(image * 255).round().byte()])[0]


class Examples:
    """Random training examples, each at about the scale at which the model counts its picture.

    They vary widely, since a model soon learns a few hundred heads by heart, and then misses new ones.
    """

    def __init__(self, model: Any, dataset: CrowdDataset, indices: list[int]) -> None:
        self.model, self.dataset, self.indices = model, dataset, indices
        self.side = model.tile_size or model.max_tile or CROP
        self.load = lru_cache(200)(self._load)
        blur = v2.RandomApply([v2.GaussianBlur(7, (0.5, 1.8))], 0.3)
        noise = v2.RandomApply([v2.GaussianNoise(sigma=0.015)], 0.3)
        self.degrade = v2.Compose([v2.ColorJitter(0.4, 0.4, 0.5, 0.08), blur, noise])

    def _load(self, index: int) -> tuple[Tensor, Any, float]:
        """The picture and its label at the model's scale, and that scale."""
        image, label = self.dataset[index]
        scale = scale_of(self.model, image)
        image = v2.functional.resize((image * 255).round().byte(), [math.ceil(n * scale) for n in image.shape[1:]])
        return image, label * scale if isinstance(label, Tensor) else label, scale

    def draw(self) -> tuple[Tensor, Any]:
        """A crop with its points; or a whole picture with its count."""
        image, label, _ = self.load(random.choice(self.indices))
        zoom, stretch = random.uniform(-0.35, 0.35), random.uniform(-0.15, 0.15)
        zooms, mirror = torch.tensor([zoom + stretch, zoom - stretch]).exp(), random.choice((1, -1))
        if isinstance(label, Tensor):
            image, label = self.crop(image / 255, label, zooms * torch.tensor([mirror, 1]))
        else:
            image = v2.functional.resize(image, (zooms * torch.tensor(image.shape[1:])).ceil().int().tolist()) / 255
            image = image if mirror == 1 else image.flip(2)
        return self.degrade(image ** math.exp(random.uniform(-0.3, 0.5))), label

    def crop(self, image: Tensor, points: Tensor, zooms: Tensor) -> tuple[Tensor, Tensor]:
        """A tilted square, usually around a head. It may reach past the picture's edge, where far heads are."""
        side, size = self.side, torch.tensor(image.shape[:0:-1])
        reach = 0.4 * torch.minimum(side / zooms.abs(), size)
        centre = torch.rand(2) * size
        if len(points) and random.random() < 0.7:
            centre = points[random.randrange(len(points))] + (2 * torch.rand(2) - 1) * reach
        centre, tilt = centre.clamp(reach, size - reach), math.radians(random.uniform(-15, 15))
        to_crop = torch.tensor([[math.cos(tilt), -math.sin(tilt)], [math.sin(tilt), math.cos(tilt)]]) * zooms
        to_picture = torch.column_stack([to_crop.inverse() * side, 2 * centre - size]) / size[:, None]
        grid = F.affine_grid(to_picture[None], [1, 3, side, side], False)
        image = F.grid_sample(image[None] - FILL, grid, align_corners=False)[0] + FILL
        points = (points - centre) @ to_crop.T + side / 2
        return image.clamp(0, 1), points[((points >= 0) & (points < side)).all(1)]


def loss_of_step(model: Any, source: Examples, device: torch.device) -> Tensor:
    """The error on the labels, and on one empty scene."""
    examples, empty = [source.draw()], empty_scene(source.side)[None].to(device)
    if isinstance(examples[0][1], Tensor):
        while len(examples) < BATCH:
            examples += [example for example in [source.draw()] if isinstance(example[1], Tensor)]
        images, points = collate(examples)
        images = torch.cat([images.to(device), empty]).contiguous(memory_format=torch.channels_last)
        density, other = model(images).split(BATCH)
        loss = losses.DMCountLoss(ot_weight=0.03, reduction="mean")(density, points)
        loss = loss + losses.PoissonLoss()(density, points) + losses.BackgroundLoss()(density, points)
    else:
        (image, count), side = examples[0], model.tile_size or model.max_tile or 4096
        tiles = [tile for row in image.to(device).split(side, 1) for tile in row.split(side, 2)]
        loss, other = (sum(model(tile[None]).sum() for tile in tiles) - count).abs(), model(empty)
    return loss + false_heads(other)


def train(start: Any, source: Examples, minutes: float, lr: float, device: torch.device) -> nn.Module:
    """A tuned copy. It stays in eval mode, since a few pictures would spoil BatchNorm's statistics."""
    model = copy.deepcopy(start).to(memory_format=torch.channels_last)
    body = list(model.backbone.parameters())
    for parameter in body[: len(body) // 2] if not model.max_tile else model.backbone.net.model.parameters():
        parameter.requires_grad_(False)  # the first layers, or all of a ViT, are general and cost the most
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr, weight_decay=0, fused=True)
    began, progress = time.monotonic(), 0.0
    with tqdm(total=100, desc="training", bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        while progress < 1:
            optimizer.param_groups[0]["lr"] = lr * min(0.05 + 10 * progress, 1 - progress)
            loss_of_step(model, source, device).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 30, error_if_nonfinite=True)
            optimizer.step()
            optimizer.zero_grad()
            progress = min(1, (time.monotonic() - began) / (60 * minutes))
            bar.update(int(100 * progress) - bar.n)
    return model


@torch.no_grad()
def step_back(model: nn.Module, start: nn.Module, share: float) -> None:
    """Mix the starting weights in, which undoes more of the forgetting than of the learning."""
    for tuned, original in zip(model.parameters(), start.parameters()):
        tuned.lerp_(original, share)


@torch.no_grad()
def keep_scale(model: Any, source: Examples, indices: list[int]) -> None:
    """Make the model count these pictures at the scale it was tuned at, which is the start's. Training shifts it."""
    if model.head_size:
        shifts = [math.log(scale_of(model, source.dataset[i][0]) / source.load(i)[2]) for i in indices]
        model.size_head.out.bias += sum(shifts) / len(shifts)


@torch.no_grad()
def calibrate(model: Any, samples: list[Sample]) -> None:
    """Bring the total of these pictures to the true one. A short run on crops leaves it some percent off."""
    true = sum(sample.count or 0 for sample in samples)
    for _ in range(2):  # the density is about exponential in this bias
        counted = sum(result.count for result in tchnet.predict_many(model, [sample.path for sample in samples]))
        model.head.bias += (shift := math.log((true + 1) / (counted + 1)))
        if abs(shift) < 0.05:
            break


def finetune(args: argparse.Namespace) -> None:
    if args.out.exists() and any(args.out.iterdir()):
        raise ValueError(f"{args.out} is not empty. Name a new folder.")
    options: dict[str, Any] = {"boxes": args.boxes, "skip_unlabelled": args.skip_unlabelled}
    dataset = CrowdDataset(args.data, "train", **options)
    indices = list(range(len(dataset)))
    if "val" in list_splits(args.data):
        held_out = CrowdDataset(args.data, "val", **options).samples
    else:
        held_out, indices = dataset.samples[2::5], [i for i in indices if i % 5 != 2]
    if not held_out or not indices:
        raise ValueError(f"{args.data} has {len(dataset)} labelled pictures. Label at least three; twenty is better.")

    torch.manual_seed(0)
    random.seed(0)
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    whole = tchnet.models.load_model(args.model)
    drop_unread_channels(start := copy.deepcopy(whole).to(device))  # a pruned model trains faster without them
    before = tchnet.evaluate(start, held_out)["mae"]
    print(f"MAE before: {before:.2f}, on {len(held_out)} held-out pictures; training on {len(indices)}", flush=True)
    source, some = Examples(tchnet.optimize(start), dataset, indices), indices[:: math.ceil(len(indices) / 24)]
    minutes = args.minutes or (3 if start.max_tile else 4)  # a ViT takes longer over the counting that follows
    model: Any = train(start, source, minutes, args.lr, device)
    step_back(model, start, KEEP)
    keep_scale(model, source, some)
    calibrate(model, [dataset.samples[i] for i in some])
    for _ in range(3):  # until the model is no worse than its start
        if (after := tchnet.evaluate(model, held_out)["mae"]) <= before:
            break
        step_back(model, start, 0.5)
    else:
        print("Training did not help on the held-out pictures, so the starting model is saved unchanged.")
        model, after = start, before
    details = (
        f"Fine-tuned on {len(indices)} pictures. MAE on {len(held_out)} others: {before:.2f} before, {after:.2f} after."
    )
    widen(model, whole)
    whole.save_pretrained(args.out, details=details)
    print(f"MAE after: {after:.2f}. Use it with: tchnet count --model {args.out} PICTURES")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="pictures and their labels")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the model")
    parser.add_argument("--model", default="tchnet_mobile", help="a registry name, a folder or a Hub repo")
    parser.add_argument("--minutes", type=float, help="how long to train (default: 4, or 3 for a ViT)")
    parser.add_argument("--lr", type=float, default=8e-4)
    parser.add_argument(
        "--boxes", choices=("heads", "bodies"), help="what the labels' boxes are, where that is unclear"
    )
    parser.add_argument("--skip-unlabelled", action="store_true", help="leave out the pictures that have no label")
    args = parser.parse_args()
    if args.minutes is not None and not args.minutes > 0:
        parser.error("--minutes must be positive.")
    try:
        finetune(args)
    except (OSError, ValueError, ImportError, RuntimeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
