"""Train the teacher and both bundled models on one GPU, in under 20 minutes of an H100.

    python examples/train_released.py --data data --out runs [--set KEY=VALUE ...]

The three run as separate processes, because one alone cannot keep such a GPU busy. Compiling a student takes
minutes, so the students compile while the teacher trains. Run the same command again to resume.
"""

import argparse
import multiprocessing
import sys
from multiprocessing.synchronize import Event
from pathlib import Path

import torch

import tchnet
from recipe import load_recipe
from train import Trainer

RECIPES = Path(__file__).with_name("recipes")


def teach(args: argparse.Namespace, saved: Event) -> None:
    trainer = Trainer(load_recipe(RECIPES / "teacher.toml", args.set), args.data, args.out / "teacher")
    trainer.save_model(trainer.out, {})  # the students need only its shapes for now
    saved.set()
    trainer.fit()


def learn(name: str, args: argparse.Namespace, taught: Event) -> None:
    recipe = load_recipe(RECIPES / f"{name}.toml", args.set)
    recipe.teacher = str(args.out / "teacher")
    trainer = Trainer(recipe, args.data, args.out / name)
    images, targets = trainer.crops[0]
    for learning in {True, recipe.freeze_norm_after >= 1} if recipe.compile else ():  # one graph for each
        trainer.set_norms(learning)
        for _ in range(3):
            torch.compiler.cudagraph_mark_step_begin()
            trainer.wrapped(images, images.clone(), targets, None).backward()
            trainer.objective.zero_grad(set_to_none=True)
    taught.wait()
    trainer.objective.teachers[0].load_state_dict(tchnet.optimize(tchnet.load_model(recipe.teacher)).state_dict())
    trainer.fit()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder with ShanghaiTech/ and nobody/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="change a setting of all three")
    args = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    saved, taught = context.Event(), context.Event()
    teacher = context.Process(target=teach, args=(args, saved), daemon=True)
    teacher.start()
    while not saved.wait(1):
        if not teacher.is_alive():
            return 1
    names = ("tchnet_mobile", "tchnet_tiny")
    students = [context.Process(target=learn, args=(name, args, taught), daemon=True) for name in names]
    for student in students:
        student.start()
    teacher.join()
    if teacher.exitcode:
        return 1
    taught.set()
    for student in students:
        student.join()
    return int(any(student.exitcode for student in students))


if __name__ == "__main__":
    sys.exit(main())
