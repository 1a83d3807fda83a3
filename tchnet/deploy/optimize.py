"""Rewrites that make a model faster at inference."""

import copy
import itertools
import math
from typing import Any

import torch
from timm.layers import BatchNormAct2d, Conv2dSame, DropPath
from timm.models import MobileNetV3
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ..layers import ResidualDepthwise
from .channels import drop_unread_channels

_STRIP_PIXELS = 192 * 1024
_CONV_THEN_NORM = {  # timm's blocks, by class name. A plain Sequential's neighbours are folded too.
    "MobileNetV3": [("conv_stem", "bn1")],
    "EfficientNet": [("conv_stem", "bn1")],
    "ConvBnAct": [("conv", "bn1")],
    "DepthwiseSeparableConv": [("conv_dw", "bn1"), ("conv_pw", "bn2")],
    "InvertedResidual": [("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3")],
    "BasicBlock": [("conv1", "bn1"), ("conv2", "bn2")],
    "Bottleneck": [("conv1", "bn1"), ("conv2", "bn2"), ("conv3", "bn3")],
}


def optimize[Model: nn.Module](model: Model, *, bfloat16: bool = False) -> Model:
    """An inference-only copy of `model` with the same outputs, up to rounding. It cannot be trained or saved.

    Pruned channels are left out, BatchNorm and depthwise shortcuts are folded into their layers, memory becomes
    channels-last, and on a CPU a MobileNet's first layers run in strips that fit the cache. With `bfloat16`,
    convolutions and linear layers run in that type: see `has_bfloat16`.
    """
    with torch.inference_mode(False), torch.no_grad():
        fast: Any = copy.deepcopy(model).eval()
        drop_unread_channels(fast)
        for name, module in list(fast.named_modules()):
            if isinstance(module, ResidualDepthwise):
                module.conv.weight[:, :, 1, 1] += 1
                fast.set_submodule(name, module.conv)
        for module in list(fast.modules()):
            _fold_norms(module)
        for module in list(fast.modules()):
            if isinstance(getattr(module, "model", None), MobileNetV3) and hasattr(module, "out_indices"):
                _stem_in_strips(module.model, module.out_indices)
            if bfloat16:
                _to_bfloat16(module)
        fast.optimized = True
        return fast.requires_grad_(False).to(memory_format=torch.channels_last)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _fold_norms(block: Any) -> None:
    pairs = _CONV_THEN_NORM.get(type(block).__name__, []) if type(block).__module__.startswith("timm.") else []
    if type(block).forward is nn.Sequential.forward:
        pairs = list(itertools.pairwise(name for name, _ in block.named_children()))
    for names in pairs:
        first, second = (getattr(block, name, None) for name in names)
        if type(first) in (nn.Conv2d, Conv2dSame) and _is_norm(second):
            layers = fuse_conv_bn_eval(first, second), getattr(second, "act", nn.Identity())  # type: ignore[type-var,arg-type]
        elif _is_norm(first) and not hasattr(first, "act") and _takes_a_shift(second):
            layers = nn.Identity(), _fold_forward(first, second)
        else:
            continue
        for name, layer in zip(names, layers):
            setattr(block, name, layer)


def _is_norm(layer: Any) -> bool:
    return type(layer) in (nn.BatchNorm2d, BatchNormAct2d) and layer.track_running_stats and layer.affine


def _takes_a_shift(layer: Any) -> bool:  # zero padding would miss the norm's shift
    return type(layer) is nn.Conv2d and layer.padding == (0, 0) and layer.groups == 1


def _fold_forward(norm: Any, conv: Any) -> nn.Module:
    conv, scale = copy.deepcopy(conv), norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    shift = (conv.weight.sum((2, 3)) * (norm.bias - norm.running_mean * scale)).sum(1)
    conv.bias = nn.Parameter(shift if conv.bias is None else conv.bias + shift)
    conv.weight *= scale[:, None, None]
    return conv


def _to_bfloat16(module: Any) -> None:
    if isinstance(module, nn.Conv2d | nn.Linear):
        module.bfloat16().register_forward_pre_hook(_cast_input)
    elif hasattr(module, "fused_attn") and next(module.parameters()).is_cpu:
        module.fused_attn = False  # a CPU's fused attention is the slower in bfloat16


def _cast_input(layer: Any, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].to(layer.weight.dtype)


class _InStrips(nn.Module):
    """Runs convolutional layers on overlapping bands of rows, so that their large maps are never held whole."""

    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers, self.stride, reach = layers, 1, 0
        for conv in layers.modules():
            if isinstance(conv, nn.Conv2d):
                reach += int(conv.padding[0]) * self.stride
                self.stride *= conv.stride[0]
        self.halo = math.ceil(reach / self.stride) * self.stride

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.compiler.is_compiling():
            return self.layers(x)
        rows, parts = max(64, _STRIP_PIXELS // (len(x) * x.shape[3]) // 32 * 32), []
        for top in range(0, x.shape[2], rows):
            start = max(0, top - self.halo)
            band, first = self.layers(x[:, :, start : top + rows + self.halo]), (top - start) // self.stride
            parts.append(band[:, :, first : first + rows // self.stride])
        return torch.cat(parts, dim=2)


def _stem_in_strips(net: Any, out_indices: Any) -> None:
    if isinstance(net.conv_stem, _InStrips) or min(net.stage_ends[i] for i in out_indices) <= 2:
        return
    layers = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0], net.blocks[1])
    local = (nn.Conv2d, nn.Identity, nn.ReLU, nn.Hardswish, DropPath)
    if all(type(m) in local and "se." not in name for name, m in layers.named_modules() if not list(m.children())):
        net.conv_stem, net.bn1, net.blocks[0], net.blocks[1] = _InStrips(layers), *(nn.Identity() for _ in range(3))
