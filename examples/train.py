"""Train or fine-tune a counting model.

    python examples/train.py examples/recipes/finetune.toml --data my_pictures --out runs/mine [--set lr=1e-4 ...]

Run the same command again to resume. For several processes, put `torchrun --nproc-per-node N` in place of `python`.
"""

import argparse
import copy
import itertools
import json
import math
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import gather_object
from torch import Tensor, nn
from tqdm import tqdm

import tchnet
from cameras import photograph
from card import describe_run
from crops import Crops, open_sources
from mining import Miner
from objective import Objective
from placed_people import PlacedPeople
from precision import exempt_from_cpu_autocast, in_half_precision
from recipe import Recipe, load_recipe
from tchnet.evaluation import score_picture, summarise

_FREE_TO_CHANGE = ("steps", "minutes", "save_every", "validate_every", "workers", "compile")  # between resumptions


class Trainer:
    """One run. `out` becomes a model folder, with checkpoint.pt, validation.json and logs/ beside the weights."""

    def __init__(self, recipe: Recipe, data: Path, out: Path) -> None:
        self.recipe, self.out = recipe, out
        self.sources = open_sources(data, recipe)
        self.accelerator = accelerator = _accelerator(recipe, out)
        device, processes = accelerator.device, accelerator.num_processes
        if recipe.batch_size % processes or (recipe.minutes and processes > 1):
            raise ValueError(f"With {processes} processes, batch_size must divide evenly and minutes must be 0.")
        torch.manual_seed(recipe.seed)
        if recipe.weights:
            model = tchnet.load_model(recipe.weights)
        else:
            model = tchnet.create_model(recipe.model, **recipe.model_args)
        if model.tile_size not in (None, recipe.crop):
            raise ValueError(f"This model runs at {model.tile_size} px: make crop and model_args.tile_size equal.")
        model.backbone.requires_grad_(recipe.backbone_lr_scale > 0)
        _freeze(model, recipe.frozen)
        self.objective = Objective(model, recipe, device).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(model).eval().requires_grad_(False)
        if device.type == "cpu" and recipe.precision == "bf16":
            exempt_from_cpu_autocast(model)
        people = PlacedPeople(data / recipe.cutouts) if recipe.place_share else None
        self.crops = Crops(
            self.sources, recipe, model, device, accelerator.process_index, recipe.batch_size // processes, people
        )
        mined_side = model.tile_size or recipe.crop // 2
        self.miner = Miner(self.crops, recipe.mined, mined_side, device) if recipe.mined else None
        self.wrapped, self.optimizer = accelerator.prepare(self.objective, _optimizer(self.objective, recipe))
        self.step, self.seconds, self.best, self.rejoined = 0, 0.0, math.inf, False
        self._norms_learn: bool | None = None
        self.identity = {key: value for key, value in asdict(recipe).items() if key not in _FREE_TO_CHANGE}
        self.identity["pictures"] = [(sample.path.name, sample.count) for sample in self.crops.samples]
        self._resume()
        self._states = [
            [t for t in net.state_dict().values() if t.is_floating_point()] for net in (self.average, model)
        ]

    @property
    def progress(self) -> float:
        recipe = self.recipe
        return max(self.step / recipe.steps, self.seconds / 60 / recipe.minutes if recipe.minutes else 0)

    def fit(self) -> None:
        recipe, accelerator = self.recipe, self.accelerator
        accelerator.init_trackers("logs")
        if recipe.weights and recipe.validate_every and not self.step:
            self.validate()  # shows what fine-tuning starts from
        steps = range(self.step, recipe.steps if self.progress < 1 else 0)
        batches = torch.utils.data.DataLoader(self.crops, batch_size=None, sampler=steps, num_workers=recipe.workers)
        bar = tqdm(initial=self.step, total=recipe.steps, unit="step", disable=not accelerator.is_main_process)
        clock = None
        for images, targets in batches:
            loss = self.train_step(images.to(accelerator.device), targets)
            now = time.monotonic()
            self.seconds, clock = self.seconds + now - (clock or now), now  # the first step, which compiles, is free
            done = self.progress >= 1
            bar.update()
            if done or self.step % 20 == 0:
                bar.set_postfix(loss=f"{loss:.2f}", refresh=False)
                accelerator.log({"loss": float(loss), "lr": self.optimizer.param_groups[0]["lr"]}, self.step)
            self._keep(done)
            if done:
                break
        bar.close()
        accelerator.end_training()

    def _keep(self, done: bool) -> None:
        """Validate and save, if this step calls for it."""
        recipe = self.recipe
        saving = done or self.step % recipe.save_every == 0
        if not self.rejoined and recipe.rejoin_after < 1 and self.progress >= recipe.rejoin_after:
            self.save_model(self.out / "held_out", self.validate() if recipe.validate_every else {})
            self.crops.draw_from(validation=True)
            self.rejoined = saving = True
        if self.rejoined or not recipe.validate_every:
            if saving:
                self.save_model(self.out, {})
        elif done or self.step % recipe.validate_every == 0:
            scores, saving = self.validate(), True
            if (error := sum(score["mae"] for score in scores.values())) <= self.best:
                self.best = error
                self.save_model(self.out, scores)
        if saving:
            self._save_checkpoint()

    def train_step(self, clean: Tensor, targets: list[Tensor]) -> Tensor:
        """One batch: PMLP's steps if they are stepwise, the whole network's step, and one tick of the average."""
        recipe, accelerator = self.recipe, self.accelerator
        rng = np.random.default_rng([recipe.seed, self.step, accelerator.process_index, 1])
        torch.manual_seed(int(rng.integers(2**62)))
        images, clean = photograph(clean, recipe, rng)
        self._follow_schedule()
        if recipe.compile:
            torch.compiler.cudagraph_mark_step_begin()
        for stage in (2, 3, 4, None) if recipe.pmlp == "stepwise" else (None,):
            if self.miner and stage is None:
                hard = self.miner.hardest(self.objective.model, rng)
                accelerator.backward(self.wrapped(*hard) * recipe.mined / len(images))
            loss = self.wrapped(images, clean, targets, stage)
            accelerator.backward(loss)
            accelerator.clip_grad_norm_(self.objective.parameters(), recipe.clip)
            self.optimizer.step()
            self.optimizer.zero_grad(set_to_none=True)
        self.step += 1
        average, current = self._states
        torch._foreach_lerp_(average, current, max(1 - recipe.average, 9 / (self.step + 8)))
        return loss.detach()

    def _follow_schedule(self) -> None:
        recipe, progress = self.recipe, self.progress
        rate = min(1, (progress + 1 / recipe.steps) / recipe.warmup) if recipe.warmup else 1
        if recipe.schedule == "cosine":
            rate *= (1 + math.cos(math.pi * progress)) / 2
        for group in self.optimizer.param_groups:
            group["lr"] = recipe.lr * group["lr_scale"] * rate
        self.set_norms(learning=progress < recipe.freeze_norm_after)

    def set_norms(self, learning: bool) -> None:
        """Enter training mode, with BatchNorm's statistics either learning or fixed."""
        if self._norms_learn != learning:
            self._norms_learn = learning
            for module in self.objective.train().modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.train(learning)

    def validate(self) -> dict[str, Any]:
        """The average's scores on each source. The processes share the pictures, so each is counted once."""
        accelerator, max_side = self.accelerator, None if self.recipe.auto_scale else self.recipe.max_side
        pictures = [(source.name, sample) for source in self.sources for sample in source.val]
        mine = itertools.islice(pictures, accelerator.process_index, None, accelerator.num_processes)
        rows = gather_object([score_picture(self.average, s, max_side=max_side) | {"data": name} for name, s in mine])
        scores = {}
        for name in dict(pictures):
            own = [row for row in rows if row["data"] == name]
            summary = summarise(own)
            accelerator.log({f"{name}/{key}": value for key, value in summary.items()}, self.step)
            accelerator.print(f"\nstep {self.step}, {name}:", *(f"{k} {v:.2f}" for k, v in summary.items()), flush=True)
            scores[name] = summary | {"pictures": own}
        return scores

    def save_model(self, folder: Path, scores: dict[str, Any]) -> None:
        if not self.accelerator.is_main_process:
            return
        device = self.accelerator.device
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
        compute = f"{self.seconds / 60:.1f} minutes in {self.accelerator.num_processes} process(es) on {hardware}"
        model = in_half_precision(self.average) if self.recipe.save_half else self.average
        model.save_pretrained(folder, details=describe_run(self.recipe, self.sources, scores, self.step, compute))
        (folder / "validation.json").write_text(json.dumps(scores, indent=1))

    def _parts(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "average": self.average, "optimizer": self.optimizer}
        optional = {"scaler": self.accelerator.scaler, "miner": self.miner}
        return parts | {name: part for name, part in optional.items() if part}

    def _save_checkpoint(self) -> None:
        if not self.accelerator.is_main_process:
            return
        state = {name: part.state_dict() for name, part in self._parts().items()}
        self.out.mkdir(parents=True, exist_ok=True)
        with open(partial := self.out / "checkpoint.partial", "wb") as file:
            torch.save(
                state | {"identity": self.identity, "clock": (self.step, self.seconds, self.best, self.rejoined)}, file
            )
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.out / "checkpoint.pt")

    def _resume(self) -> None:
        path = self.out / "checkpoint.pt"
        found = path.exists()
        if not found and (self.out / "model.safetensors").exists():
            raise ValueError(f"{self.out} already holds a model. Choose another --out.")
        self.accelerator.wait_for_everyone()
        if not found:
            return self._save_checkpoint()
        state = torch.load(path, map_location="cpu", weights_only=True)
        before = asdict(Recipe()) | state["identity"]  # a setting that the run lacks was at its default
        if changed := [key for key, value in self.identity.items() if before[key] != value]:
            raise ValueError(f"{self.out} holds a run with other {', '.join(changed)}. Choose another --out.")
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.step, self.seconds, self.best, self.rejoined = state["clock"]
        self.crops.draw_from(validation=self.rejoined)


def _freeze(model: nn.Module, parts: Sequence[str]) -> None:
    for part in parts:
        if not (parameters := [value for name, value in model.named_parameters() if f".{part}." in f".{name}."]):
            raise ValueError(f"frozen must list parts of the parameters' names, and none has {part!r}.")
        for parameter in parameters:
            parameter.requires_grad_(False)


def _accelerator(recipe: Recipe, out: Path) -> Accelerator:
    precision, cuda = recipe.precision, torch.cuda.is_available()
    if precision == "auto":
        precision = ("bf16" if torch.cuda.is_bf16_supported(False) else "fp16") if cuda else "no"
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True)  # PMLP's steps and the ablations leave some out
    cpu = not torch.accelerator.is_available()  # without this, torchrun's processes would not join on a CPU
    return Accelerator(
        cpu=cpu, mixed_precision=precision, log_with="tensorboard", project_dir=out, kwargs_handlers=[ddp]
    )


def _optimizer(objective: Objective, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        lr_scale = recipe.backbone_lr_scale if name.startswith("model.backbone.") else 1.0
        decay = recipe.weight_decay if parameter.ndim in (2, 4) else 0.0  # not norms, biases or position tables
        groups.setdefault((lr_scale, decay), []).append(parameter)
    settings = [
        {"params": params, "lr_scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()
    ]
    return torch.optim.AdamW(settings, lr=recipe.lr, fused=next(objective.parameters()).is_cuda or None)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("recipe", type=Path)
    result.add_argument(
        "--data", type=Path, required=True, help="the dataset, or the folder with the recipe's datasets"
    )
    result.add_argument("--out", type=Path, required=True)
    result.add_argument("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change a setting")
    return result


def main(argv: Sequence[str] | None = None) -> None:
    args = parser(__doc__).parse_args(argv)
    try:
        trainer = Trainer(load_recipe(args.recipe, args.set), args.data, args.out)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    trainer.fit()


if __name__ == "__main__":
    main()
