"""Train and score five folds, as UCF_CC_50 is reported.

    python examples/cross_validate.py examples/recipes/papers/tchnet_ucf_cc_50.toml --data UCF_CC_50 --out runs/ucf

Run the same command again to resume.
"""

import subprocess
import sys
from pathlib import Path

from tchnet import cli
from tchnet.datasets import FOLDS
from train import parser
from training.recipe import load_recipe

if __name__ == "__main__":
    args = parser(__doc__).parse_args()
    train: list[str | Path] = [
        sys.executable,
        Path(__file__).with_name("train.py"),
        args.recipes[0],
        "--data",
        args.data,
    ]
    for fold in range(FOLDS):
        if status := subprocess.call([*train, "--out", args.out / f"fold{fold}", "--set", *args.set, f"fold={fold}"]):
            sys.exit(status)
    recipe = load_recipe(args.recipes[0], args.set)
    protocol = ["--max-side", str(recipe.max_side)]
    sys.exit(cli.main(["evaluate", str(args.data), "--folds", "--model", str(args.out / "fold{fold}"), *protocol]))
