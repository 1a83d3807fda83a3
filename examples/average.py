"""Average the weights of models that were fine-tuned from one checkpoint, to even out each run's chance errors.

python examples/average.py runs/seed1 runs/seed2 --out runs/mean
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

import tchnet
from precision import in_half_precision


def average(names: Sequence[str]) -> Any:
    models = [tchnet.load_model(name) for name in names]
    states = [model.state_dict() for model in models]
    if len({tuple((key, value.shape) for key, value in state.items()) for state in states}) > 1:
        raise ValueError(f"Only models of one architecture can be averaged, and these differ: {', '.join(names)}.")
    for key, value in states[0].items():
        if value.is_floating_point():
            value.copy_(torch.stack([state[key] for state in states]).mean(0))
    return models[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", help="registry names, folders or Hub repos")
    parser.add_argument("--out", type=Path, required=True, help="a new folder, for the result in float16")
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} already exists.")
    details = f"The mean of the weights of {', '.join(Path(name).name for name in args.models)}."
    in_half_precision(average(args.models)).save_pretrained(args.out, details=details)


if __name__ == "__main__":
    main()
