"""Read the CMT authors' ImageNet checkpoints and rename their keys."""

import argparse
import math
import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from ..layers.cmt import resize_position_bias

_RENAMES: tuple[tuple[str, Any], ...] = (
    (r"^stem_conv(\d)", lambda match: f"stem.{3 * int(match[1]) - 3}"),
    (r"^stem_norm(\d)", lambda match: f"stem.{3 * int(match[1]) - 1}"),
    (r"^(relative_pos|patch_embed|blocks)_([a-d])", lambda match: f"stages.{'abcd'.index(match[2])}.{match[1]}"),
    (r"relative_pos$", "position_bias"),
    (r"patch_embed\.proj", "embed"),
    (r"patch_embed\.norm", "norm"),
    (r"(blocks\.\d+)\.proj", r"\1.lpu.conv"),
    (r"attn\.sr", "attn.reduce"),
    (r"mlp\.conv1\.0", "ffn.expand"),
    (r"mlp\.conv1\.2", "ffn.norm1"),
    (r"mlp\.proj_bn", "ffn.norm2"),
    (r"mlp\.proj", "ffn.local.conv"),
    (r"mlp\.conv2\.0", "ffn.project"),
    (r"mlp\.conv2\.1", "ffn.norm3"),
    (r"^_fc", "pre_logits.0"),
    (r"^_bn", "pre_logits.1"),
)


def read_cmt_checkpoint(source: str | PathLike[str], cache_dir: str | None = None) -> dict[str, Tensor]:
    """The weights in a file or at a URL. Nothing but tensors and plain data is unpickled."""
    path = str(source)
    if path.endswith(".safetensors"):
        return load_file(path)
    with torch.serialization.safe_globals([argparse.Namespace]):
        if path.startswith(("https://", "http://")):
            checkpoint = torch.hub.load_state_dict_from_url(path, cache_dir, "cpu", weights_only=True)
        else:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    return checkpoint.get("model", checkpoint)


def convert_cmt_checkpoint(state_dict: Mapping[str, Tensor], model: Any) -> dict[str, Tensor]:
    """Fit a state dict with the authors' keys, or with ours, to a `CMTBackbone`.

    Position tables are resized to the model's image size. Any wrong or missing key outside the classifier's last
    layer raises `RuntimeError`.
    """
    expected, converted = model.state_dict(), {}
    for key, value in state_dict.items():
        for pattern, replacement in _RENAMES:
            key = re.sub(pattern, replacement, key)
        converted[key] = value[:, :, None, None] if ".attn." in key and value.ndim == 2 else value
    if wrong := sorted(key for key in converted.keys() ^ expected.keys() if not key.startswith("head.")):
        raise RuntimeError(f"The checkpoint does not fit this CMT: {len(wrong)} wrong or missing keys, as {wrong[:3]}.")
    for i, stage in enumerate(model.stages):
        key = f"stages.{i}.position_bias"
        if converted[key].shape != expected[key].shape:
            side = math.isqrt(converted[key].shape[1])
            converted[key] = resize_position_bias(converted[key].float(), (side, side), stage.grid, stage.reduction)
    return converted
