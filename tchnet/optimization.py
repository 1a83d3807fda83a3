"""Exact rewrites that make a model faster at inference."""

import copy
import math
from collections import Counter
from typing import Any, TypeVar

import torch
from timm.layers import BatchNormAct2d, Conv2dSame, DropPath
from timm.models._features import FeatureGetterNet
from timm.models.mobilenetv3 import MobileNetV3
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from .layers import ResidualDepthwise

Model = TypeVar("Model", bound=nn.Module)
_STRIP_PIXELS = 192 * 1024


def optimize(model: Model) -> Model:
    """An inference-only copy of `model` with the same outputs, up to rounding.

    BatchNorm and depthwise shortcuts are folded into convolutions, memory becomes channels-last, and on a CPU a
    MobileNet's first layers run in strips that fit the cache. The copy cannot be trained or saved.
    """
    if getattr(model, "optimized", False):
        return copy.deepcopy(model)
    with torch.inference_mode(False):
        fast: Any = copy.deepcopy(model).eval()
        _replace(fast, {m: _fold_shortcut(m) for m in fast.modules() if isinstance(m, ResidualDepthwise)})
        _fold_norms(fast)
        for module in list(fast.modules()):
            if isinstance(module, FeatureGetterNet):
                _stem_in_strips(module)
        fast.optimized = True
        return fast.requires_grad_(False).to(memory_format=torch.channels_last)


def _replace(model: nn.Module, replacements: dict[Any, Any]) -> None:
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if child in replacements:
                setattr(parent, name, replacements[child])


def _fold_shortcut(layer: ResidualDepthwise) -> nn.Conv2d:
    layer.conv.weight.data[:, :, 1, 1] += 1
    return layer.conv


def _neighbours(model: nn.Module) -> list[tuple[Any, Any]]:
    """The pairs of leaf layers in which the second is the only reader of the first's output.

    They are read from the autograd graph of one small pass, so this works for any backbone.
    """
    made: dict[Any, nn.Module] = {}
    read: list[tuple[Any, nn.Module]] = []
    layers = [m for m in model.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    hooks = [m.register_forward_pre_hook(lambda m, args: read.append((args[0].grad_fn, m))) for m in layers]
    hooks += [m.register_forward_hook(lambda m, _, output: made.update({output.grad_fn: m})) for m in layers]
    like = next(model.parameters())
    with torch.enable_grad():
        output = model(like.new_zeros(1, 3, 64, 64).requires_grad_())
    for hook in hooks:
        hook.remove()
    outputs = [output] if isinstance(output, Tensor) else output
    stack: list[Any] = [tensor.grad_fn for tensor in outputs]
    readers = Counter(stack)
    while stack:
        for node, _ in stack.pop().next_functions:
            readers[node] += 1
            if node is not None and readers[node] == 1:
                stack.append(node)
    calls = Counter(layer for _, layer in read)
    pairs = [(made[node], layer) for node, layer in read if node in made and readers[node] == 1]
    return [(first, second) for first, second in pairs if calls[first] == calls[second] == 1]


def _fold_norms(model: nn.Module) -> None:
    def is_conv(layer: nn.Module) -> bool:
        return type(layer) in (nn.Conv2d, Conv2dSame)

    def is_norm(layer: Any) -> bool:
        return type(layer) in (nn.BatchNorm2d, BatchNormAct2d) and layer.track_running_stats and layer.affine

    def takes_a_shift(layer: nn.Module) -> bool:  # zero padding would miss the norm's shift
        return type(layer) is nn.Conv2d and layer.padding == (0, 0) and layer.groups == 1

    folded: dict[nn.Module, nn.Module] = {}
    for first, second in _neighbours(model):
        if is_conv(first) and is_norm(second):
            statistics = (second.running_mean, second.running_var, second.eps, second.weight, second.bias)
            first.weight, first.bias = fuse_conv_bn_weights(first.weight, first.bias, *statistics)
            folded[second] = getattr(second, "act", nn.Identity())
        elif is_norm(first) and first not in folded and not hasattr(first, "act") and takes_a_shift(second):
            _fold_forward(first, second)
            folded[first] = nn.Identity()
    _replace(model, folded)


@torch.no_grad()
def _fold_forward(norm: Any, conv: nn.Conv2d) -> None:
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    shift = (conv.weight.sum((2, 3)) * (norm.bias - norm.running_mean * scale)).sum(1)
    conv.bias = nn.Parameter(shift if conv.bias is None else conv.bias + shift)
    conv.weight *= scale[:, None, None]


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
            first = (top - start) // self.stride
            parts.append(
                self.layers(x[:, :, start : top + rows + self.halo])[:, :, first : first + rows // self.stride]
            )
        return torch.cat(parts, dim=2)


def _stem_in_strips(features: Any) -> None:
    net = features.model
    if not isinstance(net, MobileNetV3) or min(net.stage_ends[i] for i in features.out_indices) <= 2:
        return
    layers = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0], net.blocks[1])
    local = (nn.Conv2d, nn.Identity, nn.ReLU, nn.Hardswish, DropPath)
    if all(type(m) in local and "se." not in name for name, m in layers.named_modules() if not list(m.children())):
        net.conv_stem, net.bn1, net.blocks[0], net.blocks[1] = _InStrips(layers), *(nn.Identity() for _ in range(3))
