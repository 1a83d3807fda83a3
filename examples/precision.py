"""The exceptions that 16-bit training and saving need."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


def in_half_precision(model: nn.Module) -> Any:
    """A copy to save. A tensor past float16's range stays float32, as CMT's heads' running variances can be."""
    half = copy.deepcopy(model)
    for tensor in half.state_dict(keep_vars=True).values():
        if tensor.is_floating_point() and tensor.half().isfinite().all():
            tensor.data = tensor.data.half()
    return half


def exempt_from_cpu_autocast(model: nn.Module) -> None:
    """Keep in float32 the convolutions whose bfloat16 gradients are very slow (depthwise) or can be NaN (dilated)."""
    for conv in model.modules():
        if isinstance(conv, nn.Conv2d) and max(conv.groups, *conv.dilation) > 1 and conv.weight.requires_grad:
            conv.forward = partial(_in_float32, conv.forward)  # type: ignore[method-assign]


def _in_float32(forward: Any, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(x.float()).to(x.dtype)
