"""Export a counting model to ONNX, and run such a file as `predict` runs any model."""

import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..io.extras import require
from ..io.outputs import replacing
from .optimize import optimize

_OPSETS = range(17, 24)


class _Outputs(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.model.density_and_sizes(image) if getattr(self.model, "head_size", None) else [self.model(image)]


def export_onnx(
    model: nn.Module, path: str | PathLike[str], *, size: tuple[int, int] | None = None, opset: int | None = None
) -> None:
    """Write one ONNX file, with the normalisation and `optimize`'s rewrites inside.

    Its input "image" is (batch,3,height,width) float32 RGB in [0,1]. Its outputs are "density", and "head_size" for a
    model that predicts it. Its metadata hold what the scale rule and the tiling need.

    Args:
        size: Fix the input to one picture of this width and height. Otherwise any size works, except for a model
            with a `tile_size`, whose file declares that size.
        opset: The ONNX opset, from 17 to 23. It defaults to PyTorch's.
    """
    require("onnx", "onnx")
    require("onnxscript", "onnx")
    if opset is not None and opset not in _OPSETS:
        raise ValueError(f"opset must be from {_OPSETS[0]} to {_OPSETS[-1]}, not {opset}.")
    settings = {name: getattr(model, name, None) for name in ("head_size", "max_tile", "tile_size")}
    tile = settings["tile_size"]
    if size and (any(side % 8 or not 64 <= side <= 4096 for side in size) or (tile and tuple(size) != (tile, tile))):
        raise ValueError(f"size must be {f'{tile}×{tile}' if tile else 'multiples of 8 from 64 to 4096'}, not {size}.")
    fast = optimize(model).float().cpu().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    width, height = size or (tile or 264, tile or 200)
    axes = None if size else {0: "batch"} if tile else {0: "batch", 2: "height", 3: "width"}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Outputs(fast).eval(),
            (torch.zeros(1 if size else 2, 3, height, width),),
            input_names=["image"],
            output_names=["density", "head_size"][: 2 if settings["head_size"] else 1],
            dynamic_shapes=(axes,) if axes else None,
            opset_version=opset,
            verbose=False,
        )
    assert program is not None
    if opset and program.model.opset_imports[""] != opset:
        raise ValueError(f"This model cannot be written in opset {opset}. Choose a later one.")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which hold local paths
    program.model.metadata_props["tchnet"] = json.dumps(settings)
    with replacing(Path(path)) as partial:
        program.save(partial, external_data=False)


class OnnxModel(nn.Module):
    """An exported file on ONNX Runtime, for `predict`. A file of fixed size runs in tiles of that size."""

    def __init__(self, path: str | PathLike[str]) -> None:
        super().__init__()
        runtime, content = require("onnxruntime", "onnx"), Path(path).read_bytes()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # PyTorch resizes between the runs
        local = [name for name in runtime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
        try:
            self.session = runtime.InferenceSession(content, options, providers=local)
        except Exception as error:  # its errors share no other base
            raise ValueError(f"{path} is not an ONNX model, or is damaged.") from error
        if not (text := self.session.get_modelmeta().custom_metadata_map.get("tchnet")):
            raise ValueError(f"{path} lacks the settings of the scale rule. Write it again with `tchnet export`.")
        self.head_size, self.max_tile = (json.loads(text)[name] for name in ("head_size", "max_tile"))
        batch, _, height, width = self.session.get_inputs()[0].shape
        self.tile_size = (height, width) if isinstance(width, int) else None
        self.one_at_a_time = batch == 1

    def density_and_sizes(self, images: Tensor) -> list[Tensor]:
        parts = images.split(1) if self.one_at_a_time else [images]
        outputs = [self.session.run(None, {"image": part.contiguous().numpy()}) for part in parts]
        return [torch.cat([torch.from_numpy(array) for array in arrays]) for arrays in zip(*outputs)]

    def forward(self, images: Tensor) -> Tensor:
        return self.density_and_sizes(images)[0]
