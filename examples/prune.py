"""Make a MobileNet counter faster: remove hidden channels, then teach what is left to give the same maps.

    python examples/prune.py examples/recipes/prune.toml --model runs/mobile --data data --out runs/pruned

The recipe gives the crops. The saved model has its usual shapes, with zeros in the channels that `optimize` then drops.
"""

import argparse
import copy
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

import tchnet
from tchnet.deploy.channels import widen
from training.data import Batches, open_sources
from training.pruning import prune, root_density
from training.recipe import load_recipe


def outputs(model: Any, images: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The density, the logarithm of the head sizes, and the features on the way."""
    levels = model.forward_features(images)
    merged = model.decode([levels[level - 2] for level in model.levels], levels[0].shape[-2:])
    density = model.head(merged)
    return density, model.size_head(merged).log() if model.head_size else 0 * density, [*levels[:2], merged]


def difference(student: Any, teacher: Any, images: Tensor) -> Tensor:
    density, sizes, features = outputs(student, images)
    taught, taught_sizes, taught_features = outputs(teacher, images)
    people = taught.sum((1, 2, 3))
    local = (root_density(density) - root_density(taught)).square()
    local = local + F.avg_pool2d(taught * (sizes - taught_sizes).square(), 2)
    whole = (density.sum((1, 2, 3)) - people).square() / (people + 1)
    loss = ((local.sum((1, 2, 3)) + 0.25 * whole) * (1 + people / 5).rsqrt()).mean()
    loss = loss + 0.1 * F.mse_loss((density + 1e-5).log(), (taught + 1e-5).log())  # what nearly counts as a head
    return loss + sum(F.mse_loss(own, target) / target.var() for own, target in zip(features, taught_features))


def distil(student: Any, teacher: Any, batches: Iterator[Tensor], minutes: float, lr: float) -> int:
    """Train in eval mode, since the norms' statistics are part of the fit. Returns the number of steps."""
    optimizer = torch.optim.Adam(student.parameters(), lr, fused=True)
    began, progress = time.monotonic(), 0.0
    with tqdm(unit="step") as bar:
        for step, images in enumerate(batches, 1):
            optimizer.param_groups[0]["lr"] = lr * min(step / 50, 1 - progress)
            (loss := difference(student, teacher, images)).backward()
            torch.nn.utils.clip_grad_norm_(student.parameters(), 1, error_if_nonfinite=True)
            optimizer.step()
            optimizer.zero_grad()
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            bar.update()
            if (progress := (time.monotonic() - began) / (60 * minutes)) >= 1:
                break
    return step


def run(args: argparse.Namespace) -> None:
    if args.out.exists() and any(args.out.iterdir()):
        raise ValueError(f"{args.out} is not empty. Name a new folder.")
    recipe = load_recipe(args.recipe, args.set)
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    crops = Batches(open_sources(args.data, recipe), recipe, 0, recipe.batch_size)
    batches = ((crops[i].images.to(device) / 255).contiguous(memory_format=torch.channels_last) for i in count())
    model: Any = tchnet.load_model(args.model)
    student = copy.deepcopy(model).to(device)
    teacher = tchnet.optimize(student)
    prune(student, islice(batches, args.batches), args.keep)
    steps = distil(student.to(memory_format=torch.channels_last), teacher, batches, args.minutes, args.lr)
    widen(student, model)
    details = f"Pruned to {args.keep:.0%} of its blocks' work, and distilled for {steps} steps."
    model.save_pretrained(args.out, details=details)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("--model", required=True, help="a registry name, a folder or a Hub repo")
    parser.add_argument("--data", type=Path, required=True, help="the dataset, or the folder with the recipe's")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the model")
    parser.add_argument("--keep", type=float, default=0.8, help="the share of the blocks' work to keep")
    parser.add_argument("--batches", type=int, default=150, help="how many to choose the channels on")
    parser.add_argument("--minutes", type=float, default=7, help="how long to distil")
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="change a setting of the recipe")
    args = parser.parse_args(argv)
    if not 0 < args.keep <= 1 or min(args.batches, args.minutes) <= 0:
        parser.error("--keep must lie in (0,1], and --batches and --minutes must be positive.")
    try:
        run(args)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
