"""Faster copies of a model, and ONNX files."""

from os import PathLike, fspath
from typing import Any

from .. import models
from .onnx import OnnxModel, export_onnx
from .optimize import has_bfloat16, optimize

__all__ = ["OnnxModel", "export_onnx", "has_bfloat16", "load_model", "optimize"]


def load_model(source: str | PathLike[str], **hub_options: Any) -> Any:
    """`from_pretrained` for a registry name, folder or Hub repo of any counting class; or an exported .onnx file."""
    return OnnxModel(source) if fspath(source).lower().endswith(".onnx") else models.load_model(source, **hub_options)
