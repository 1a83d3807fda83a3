"""A model folder's files: checked when read, and written all or not at all."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from .hub import CARD, CONFIG, WEIGHTS

FORMAT_VERSION = 2
_FIELDS = {"format_version": int, "model_class": str, "architecture": str, "model_args": dict}


def read_config(folder: Path) -> dict[str, Any]:
    """A model folder's configuration, checked."""
    if not (path := folder / CONFIG).is_file():
        raise FileNotFoundError(f"{folder} is not a model folder: it has no {CONFIG}.")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error
    for field, kind in _FIELDS.items():
        if not isinstance(config, dict) or not isinstance(config.get(field), kind):
            raise ValueError(f"{path} is not that of a counting model saved by tchnet: it lacks a valid {field}.")
    if config["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{folder} has format {config['format_version']}. Upgrade tchnet to open it.")
    return config


def read_weights(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} is not a model folder: it has no {path.name}.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def read_card(folder: Path) -> str:
    return (folder / CARD).read_text("utf-8", "surrogateescape") if (folder / CARD).is_file() else ""


def config_to_replace(folder: Path) -> dict[str, Any]:
    """The configuration that a save would replace, if any. Files that are not a counting model's are refused."""
    if not (folder / CONFIG).exists() and not (folder / WEIGHTS).exists():
        return {}
    try:
        return read_config(folder)
    except (ValueError, FileNotFoundError) as error:
        raise ValueError(f"Saving would overwrite files that are not ours. Choose another folder. {error}") from error


def write_folder(folder: Path, files: dict[str, bytes]) -> None:
    """Stage every file, then move them in. Until the weights, which go last, have moved, an error undoes the rest."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving", dir=folder if folder.exists() else folder.parent) as place:
        (stage := Path(place, "new")).mkdir()
        for name, content in files.items():
            with open(stage / name, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not folder.exists():
            return os.replace(stage, folder)
        small = files.keys() - {WEIGHTS}
        before = {name: (folder / name).read_bytes() for name in small if (folder / name).exists()}
        try:
            for name in (*small, WEIGHTS):
                os.replace(stage / name, folder / name)
        except BaseException:
            for name in small if (stage / WEIGHTS).exists() else ():
                if not (stage / name).exists():
                    (folder / name).write_bytes(before[name]) if name in before else (folder / name).unlink()
            raise
