"""Export a counting model to ONNX."""

import warnings
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from .extras import require
from .optimization import optimize


def export_onnx(model: nn.Module, path: str | PathLike[str]) -> None:
    """Write one ONNX file, with the normalisation and `optimize`'s rewrites inside.

    Its input "image" is (batch,3,height,width) float32 RGB in [0,1], and its output "density" is the model's. Any
    size works, except for a model with a `tile_size`, whose file declares that size in its input's shape.
    """
    require("onnx", "onnx")
    require("onnxscript", "onnx")
    fast = optimize(model).float().cpu().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    tile = getattr(model, "tile_size", None)
    axes = {0: "batch"} if tile else {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            fast,
            (torch.zeros(2, 3, tile or 200, tile or 264),),
            input_names=["image"],
            output_names=["density"],
            dynamic_shapes=(axes,),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(Path(path), external_data=False)
