"""Write a model as one ONNX file."""

import argparse
import re
from pathlib import Path

from ..deploy import export_onnx
from ..models import load_model
from .shared import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, help="the .onnx file")
    parser.add_argument("--model", default="tchnet_mobile", help="a registry name, a folder or a Hub repo")
    parser.add_argument("--size", type=size, metavar="WIDTHxHEIGHT", help="fix the input to one picture of this size")
    parser.add_argument("--opset", type=int, help="the ONNX opset (default: PyTorch's)")
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")


def size(text: str) -> tuple[int, int]:
    sides = re.split("[xX×,]", text)
    width, height = map(int, sides * 2 if len(sides) == 1 else sides)
    return width, height


def run(args: argparse.Namespace) -> int:
    check_outputs([args.output], [*Path(args.model).glob("*.safetensors")], args.force)
    model = load_model(args.model)
    export_onnx(model, args.output, size=args.size, opset=args.opset)
    width, height = args.size or (model.tile_size, model.tile_size)
    print(f"{args.output}: takes {f'{width}×{height} tiles' if width else 'any size'}")
    return 0
