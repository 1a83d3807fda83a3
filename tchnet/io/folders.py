"""List a folder's files in the order that people expect."""

import os
import re
from collections.abc import Container, Iterator
from pathlib import Path


def list_files(folder: Path, suffixes: Container[str]) -> list[Path]:
    """The files below `folder` with one of these suffixes in any case, with 2 before 10, and none that is hidden."""
    return [Path(name) for name in sorted(_walk(str(folder), suffixes, frozenset()), key=_natural_order)]


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _walk(folder: str, suffixes: Container[str], above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if any(place == real or place.startswith(real + os.sep) for place in above):  # a link that loops
        return
    for entry in list(os.scandir(folder)):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, suffixes, above | {real})
        elif os.path.splitext(entry.name)[1].lower() in suffixes:
            yield entry.path


def _natural_order(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name.replace(os.sep, "/")))]
