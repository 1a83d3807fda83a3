"""The options, the model and the output files that several commands have."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import nn
from tqdm import tqdm

from ..deploy import OnnxModel, load_model, optimize
from ..io.addresses import is_stream, without_secrets


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", default="tchnet_mobile", help="a registry name, a folder, a Hub repo or an .onnx file")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    add("--scale", type=float, help="working size over original size (default: chosen by picture)")
    add("--precision", choices=("float32", "bfloat16"), default="float32", help="bfloat16 moves counts a few percent")
    add("-q", "--quiet", action="store_true", help="show no progress bar")


def add_output_arguments(parser: argparse.ArgumentParser, forms: Sequence[str]) -> None:
    parser.add_argument("--format", choices=forms, help="default: from --output's suffix, or text")
    parser.add_argument("-o", "--output", type=Path, help="write here instead of to standard output")
    parser.add_argument("--force", action="store_true", help="replace a named output file, but never an input")


def output_format(args: argparse.Namespace, json_form: str) -> str:
    suffix = args.output.suffix.lower() if args.output else ""
    return args.format or {".csv": "csv", ".json": json_form, ".jsonl": json_form}.get(suffix, "text")


def open_model(source: str, args: argparse.Namespace) -> nn.Module:
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    device = best if args.device in (None, "auto") else torch.device(args.device)
    if device.type not in ("cpu", best.type):
        raise ValueError(f"There is no {device.type} device here.")
    if is_stream(source):
        raise ValueError(f"{without_secrets(source)} is not a model.")
    if isinstance(model := load_model(source), OnnxModel):
        return model
    return optimize(model.to(device), bfloat16=args.precision == "bfloat16")


def check_outputs(outputs: Iterable[Path | None], inputs: Sequence[Path], force: bool) -> None:
    paths = [path for path in outputs if path]
    if any(map(is_stream, paths)):
        raise ValueError("An output must be a file, not a URL.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("One file is named for two outputs.")
    for path in paths:
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file.")
        if path.is_file() and any(other.exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"{path} is an input, and will not be overwritten.")
        if path.is_file() and not force:
            raise ValueError(f"{path} exists. Add --force to replace it.")


def report(message: object) -> None:
    tqdm.write(f"tchnet: {message}", file=sys.stderr)


class Failures:
    """An `on_error` that reports each error, and remembers the exit status."""

    status = 0

    def __call__(self, error: Exception) -> None:
        self.status = 1
        report(error)
