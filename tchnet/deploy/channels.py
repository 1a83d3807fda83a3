"""Remove hidden channels from MobileNet's blocks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_WRITERS = ("conv_pw", "bn1", "conv_dw", "bn2", "se.conv_expand")  # each has an output for each hidden channel
_READERS = ("conv_pwl", "se.conv_reduce")


def expanding_blocks(model: nn.Module) -> list[Any]:
    """timm's inverted residual blocks, where each hidden channel goes its own way."""
    return [block for block in model.modules() if type(block).__name__ == "InvertedResidual" and _is_plain(block)]


def _is_plain(block: Any) -> bool:
    layers = {name: layer for name, layer in block.named_modules() if list(layer.parameters(recurse=False))}
    return (
        {"conv_pw", "conv_dw", "conv_pwl"} <= layers.keys() <= {*_WRITERS, *_READERS, "bn3"}
        and all(isinstance(layer, nn.Conv2d | nn.BatchNorm2d) for layer in layers.values())
        and (block.conv_pw.groups, block.conv_dw.weight.shape[1], block.conv_pwl.groups) == (1, 1, 1)
        and not list(block.aa.children()) + list(block.aa.buffers())
    )


def readers(block: Any) -> list[Any]:
    """The 1×1 convolutions that take a block's hidden channels as their input."""
    return [layer for name, layer in block.named_modules() if name in _READERS]


def keep_channels(block: Any, kept: Tensor) -> None:
    """Narrow a block, in place, to the hidden channels with these indices."""
    for name, layer in block.named_modules():
        if name in _READERS:
            layer.weight.data, layer.in_channels = layer.weight.data[:, kept], len(kept)
        elif name in _WRITERS:
            for tensor in (*layer.parameters(), *layer.buffers()):
                if tensor.ndim:
                    tensor.data = tensor.data[kept]
    block.conv_pw.out_channels = block.conv_dw.in_channels = block.conv_dw.out_channels = len(kept)
    block.conv_dw.groups = len(kept)


def drop_unread_channels(model: nn.Module) -> None:
    """Remove the hidden channels that are read with weights of zero, as those of a pruned model are."""
    for block in expanding_blocks(model):
        weights = [layer.weight.flatten(1) for layer in readers(block)]
        if len(kept := torch.cat(weights).any(0).nonzero()[:, 0]):
            keep_channels(block, kept)


def widen(narrow: nn.Module, model: nn.Module) -> None:
    """Load a pruned copy into `model`, with zeros in the channels that it lacks. No gradient reaches those."""
    state = narrow.state_dict()
    for name, whole in model.state_dict().items():
        if missing := [n for full, kept in zip(whole.shape, state[name].shape) for n in (full - kept, 0)]:
            state[name] = F.pad(state[name], missing[::-1], value=int(name.endswith("running_var")))
    model.load_state_dict(state)
