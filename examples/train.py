"""Train a counting model from a recipe. To adapt one to your own pictures, finetune.py is simpler.

    python examples/train.py examples/recipes/tchnet_dino.toml --data data --out runs/tchnet_dino [--set lr=1e-4 ...]

Run the same command again to resume. For several processes, put `torchrun --nproc-per-node N` in place of `python`.
Several recipes run in turn, each into a folder of its name below --out, for which `{out}` in `teacher` stands.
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
from torch.utils.data import DataLoader
from tqdm import tqdm

import tchnet
from tchnet.deploy import has_bfloat16
from tchnet.evaluation import score_picture, summarise
from tchnet.io.outputs import replacing
from tchnet.models import CrowdCounter
from training.card import describe_run
from training.data import Batch, Batches, fingerprint, open_sources
from training.low_rank import add_low_rank, merge_low_rank
from training.objective import Objective
from training.recipe import Recipe, load_recipe
from training.replay import Replay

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
        model = _model(recipe)
        self.start = merge_low_rank(copy.deepcopy(model)).state_dict() if recipe.keep_start else {}
        self.average = copy.deepcopy(model).to(device).eval().requires_grad_(False)
        self.objective = Objective(model, recipe, device).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.wrapped, self.optimizer = accelerator.prepare(self.objective, _optimizer(self.objective, recipe))
        self.step, self.seconds, self.best = 0, 0.0, math.inf
        self.identity = {key: value for key, value in asdict(recipe).items() if key not in _FREE_TO_CHANGE}
        self.identity["pictures or labels"] = fingerprint(self.sources)
        self._resume()
        self.batches = Batches(self.sources, recipe, accelerator.process_index, recipe.batch_size // processes)
        fixed = {name for name, parameter in model.named_parameters() if not parameter.requires_grad}
        self._states = [
            [value for name, value in net.state_dict().items() if value.is_floating_point() and name not in fixed]
            for net in (self.average, model)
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
        batches: Any = DataLoader(
            self.batches,
            batch_size=None,
            sampler=steps,
            num_workers=recipe.workers,
            pin_memory=accelerator.device.type == "cuda",
            # Any other start sends each label's tensors to each worker, as an open file apiece.
            multiprocessing_context="fork" if recipe.workers and sys.platform == "linux" else None,
        )
        if recipe.epoch:
            batches = Replay(self.objective.model.backbone.net, recipe.epoch).batches(steps, batches)
        bar = tqdm(initial=self.step, total=recipe.steps, unit="step", disable=not accelerator.is_main_process)
        clock = None
        for batch in batches:
            loss = self.train_step(batch)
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
        validating = recipe.validate_every and (done or self.step % recipe.validate_every == 0)
        if (saving or validating) and not all(value.isfinite().all() for value in self._states[0]):
            raise FloatingPointError(f"The weights are not finite at step {self.step}. The last checkpoint is kept.")
        if not recipe.validate_every:
            if saving:
                self.save_model(self.out, {})
        elif validating:
            scores, saving = self.validate(), True
            if (error := sum(score["mae"] for score in scores.values())) <= self.best:
                self.best = error
                self.save_model(self.out, scores)
        if saving:
            self._save_checkpoint()

    def train_step(self, batch: Batch) -> Tensor:
        """One batch: PMLP's steps if they are stepwise, the whole network's step, and one tick of the average."""
        recipe, accelerator = self.recipe, self.accelerator
        rng = np.random.default_rng([recipe.seed, self.step, accelerator.process_index, 1])
        torch.manual_seed(int(rng.integers(2**62)))
        self._follow_schedule()
        if recipe.compile:
            torch.compiler.cudagraph_mark_step_begin()
        for stage in (2, 3, 4, None) if recipe.pmlp == "stepwise" else (None,):
            loss = self.wrapped(batch, stage)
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
        for module in self.objective.train().modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train(progress < recipe.freeze_norm_after)

    def validate(self) -> dict[str, Any]:
        """The average's scores on each source. The processes share the pictures, so each is counted once."""
        accelerator, max_side = self.accelerator, None if self.average.head_size else self.recipe.max_side
        pictures = [(source.name, sample) for source in self.sources for sample in source.val]
        mine = itertools.islice(pictures, accelerator.process_index, None, accelerator.num_processes)
        with torch.backends.cudnn.flags(enabled=True, benchmark=False):  # it would be tuned anew for every shape
            rows = [score_picture(self.average, sample, max_side=max_side) | {"data": name} for name, sample in mine]
        rows = gather_object(rows)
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
        model = merge_low_rank(copy.deepcopy(self.average))
        for name, value in model.state_dict().items():
            if name in self.start and value.is_floating_point():
                value.lerp_(self.start[name].to(value), self.recipe.keep_start)
        if self.recipe.save_half:
            model.load_state_dict(model.state_dict())  # loading scales variances into float16's range
            model.half()
        model.save_pretrained(folder, details=describe_run(self.recipe, self.sources, scores, self.step, compute))
        (folder / "validation.json").write_text(json.dumps(scores, indent=1))

    def _parts(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "average": self.average, "optimizer": self.optimizer}
        return parts | ({"scaler": self.accelerator.scaler} if self.accelerator.scaler else {})

    def _save_checkpoint(self) -> None:
        if not self.accelerator.is_main_process:
            return
        state = {name: part.state_dict() for name, part in self._parts().items()}
        with replacing(self.out / "checkpoint.pt") as partial, open(partial, "wb") as file:
            torch.save(state | {"identity": self.identity, "clock": (self.step, self.seconds, self.best)}, file)
            file.flush()
            os.fsync(file.fileno())

    def _resume(self) -> None:
        path = self.out / "checkpoint.pt"
        found = path.exists()
        if not found and (self.out / "model.safetensors").exists():
            raise ValueError(f"{self.out} already holds a model. Choose another --out.")
        self.accelerator.wait_for_everyone()
        if not found:
            return self._save_checkpoint()
        state = torch.load(path, map_location="cpu", weights_only=True)
        if changed := [key for key, value in self.identity.items() if state["identity"].get(key) != value]:
            raise ValueError(f"{self.out} holds a run with other {', '.join(changed)}. Choose another --out.")
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.step, self.seconds, self.best = state["clock"]


def _model(recipe: Recipe) -> CrowdCounter:
    if recipe.weights:
        start = tchnet.load_model(recipe.weights)
        model = type(start)(**start.model_args | recipe.model_args | {"pretrained_backbone": False})
        model.architecture = start.architecture
        model.load_state_dict(model.state_dict() | start.state_dict())  # model_args may add layers
    else:
        model = tchnet.create_model(recipe.model, **recipe.model_args)
    if model.tile_size not in (None, recipe.crop):
        raise ValueError(f"This model runs at {model.tile_size} px: make crop and model_args.tile_size equal.")
    if model.max_tile and recipe.loss != "count" and "max_tile" not in recipe.model_args:
        # A ViT counts right only at about the size it was trained at.
        model.max_tile = model.model_args["max_tile"] = max(64, math.ceil(recipe.crop / 32) * 32)
    if recipe.rank:
        if not model.max_tile:
            raise ValueError("rank needs a plain ViT as the backbone.")
        add_low_rank(model.backbone.net.model, recipe.rank)
    for part in recipe.frozen if recipe.backbone_lr_scale else ["backbone", *recipe.frozen]:
        if not (parameters := [value for name, value in model.named_parameters() if f".{part}." in f".{name}."]):
            raise ValueError(f"frozen must list parts of the parameters' names, and none has {part!r}.")
        for parameter in parameters:
            parameter.requires_grad_(False)
    return model


def _accelerator(recipe: Recipe, out: Path) -> Accelerator:
    precision, cuda = recipe.precision, torch.cuda.is_available()
    torch.backends.cudnn.benchmark = recipe.loss != "count"  # crops have one shape
    if precision == "auto":
        precision = "bf16" if has_bfloat16(torch.device("cuda" if cuda else "cpu")) else "fp16" if cuda else "no"
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True)  # PMLP's steps and the ablations leave some out
    cpu = not torch.accelerator.is_available()  # without this, torchrun's processes would not join on a CPU
    return Accelerator(
        cpu=cpu, mixed_precision=precision, log_with="tensorboard", project_dir=out, kwargs_handlers=[ddp]
    )


def _optimizer(objective: Objective, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in objective.named_parameters():
        lr_scale = (
            recipe.backbone_lr_scale if name.startswith("model.backbone.") and ".net.project." not in name else 1.0
        )
        decay = recipe.weight_decay if parameter.ndim in (2, 4) else 0.0  # not norms, biases or position tables
        groups.setdefault((lr_scale, decay), []).append(parameter)
    settings = [
        {"params": params, "lr_scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()
    ]
    return torch.optim.AdamW(settings, lr=recipe.lr, fused=True)


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("recipes", nargs="+", type=Path, metavar="RECIPE")
    result.add_argument(
        "--data", type=Path, required=True, help="the dataset, or the folder with the recipe's datasets"
    )
    result.add_argument("--out", type=Path, required=True)
    result.add_argument("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change a setting")
    return result


def main(argv: Sequence[str] | None = None) -> None:
    args = parser(__doc__).parse_args(argv)
    try:
        for path, recipe in [(path, load_recipe(path, args.set)) for path in args.recipes]:
            recipe.teacher = recipe.teacher.replace("{out}", str(args.out.absolute()))
            Trainer(recipe, args.data, args.out / path.stem if args.recipes[1:] else args.out).fit()
    except (OSError, ValueError, FloatingPointError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
