"""List the models and their weights."""

import argparse
from pathlib import Path

from ..models import list_models
from ..models.hub import weights_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace) -> int:
    table = weights_table()
    for name in list_models():
        place = table.get(name, "backbone" if name.startswith("cmt_") else "no weights")
        print(f"{name:<15}{'bundled weights' if Path(place).is_absolute() else place}")
    return 0
