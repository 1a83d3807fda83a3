"""Choose the hidden channels of a MobileNet that the count needs least, and let the others stand in for them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tchnet.deploy.channels import expanding_blocks, keep_channels, readers

_MULTIPLE = 8  # floats in a CPU's vector
_TRAFFIC = 25  # writing a value and reading it back takes about as long as this many multiply-adds
Moments = dict[nn.Module, Tensor]


def root_density(density: Tensor) -> Tensor:
    """A squared error of this weighs a lone head and a crowd as a Poisson likelihood would."""
    return (4 * F.avg_pool2d(density, 2) + 1e-3).sqrt()


def _rows(x: Tensor) -> Tensor:
    return x.detach().permute(0, 2, 3, 1).flatten(0, 2)


def _measure(model: nn.Module, batches: Iterable[Tensor]) -> tuple[Moments, Moments, dict[nn.Module, int]]:
    """For each 1×1 convolution that reads hidden channels: the second moments of its input, with a last channel of
    ones, where the count is sensitive to it; those of the gradient at its output; and the cells in its map."""
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}
    layers = [layer for block in expanding_blocks(model) for layer in readers(block)]
    hooks = [layer.register_forward_hook(lambda m, x, y: seen.update({m: (x[0], y)})) for layer in layers]
    inputs, gradients = (defaultdict[nn.Module, Any](float) for _ in range(2))
    for images in batches:
        output = root_density(model(images.requires_grad_()))
        slopes = torch.autograd.grad(output, [y for _, y in seen.values()], torch.randn_like(output))
        for (layer, (x, _)), slope in zip(seen.items(), map(_rows, slopes)):
            rows = F.pad(_rows(x), (0, 1), value=1)
            inputs[layer] += ((rows * slope.norm(dim=1, keepdim=True)).T @ rows).double()
            gradients[layer] += (slope.T @ slope).double()
    for hook in hooks:
        hook.remove()
    for moments in inputs.values():
        moments /= moments[-1, -1].item()
        moments += (1e-4 * moments.diag() + 1e-6 * moments.diag().mean()).diag()  # dead channels make it singular
    return inputs, gradients, {layer: math.prod(x.shape[2:]) for layer, (x, _) in seen.items()}


def _rank(conv: Any, inputs: Tensor, gradients: Tensor) -> tuple[list[int], Tensor]:
    """The input channels from the most needed to the least, and the error of keeping only the first n, by n.

    It removes one at a time, as Optimal Brain Surgeon does (Hassibi and Stork, 1992).
    """
    weight, inverse = F.pad(conv.weight.flatten(1).double(), (0, 1)), torch.linalg.inv(inputs)
    left, order, errors = list(range(len(inputs) - 1)), [], [0.0]
    while left:
        costs = ((gradients @ weight * weight).sum(0) / inverse.diag())[left]
        order.append(channel := left.pop(costs.argmin()))
        errors.append(errors[-1] + costs.min().item())
        row = inverse[channel] / inverse[channel, channel]
        weight, inverse = weight - weight[:, channel].outer(row), inverse - inverse[:, channel].outer(row)
    return order[::-1], torch.tensor(errors[::-1])


def _work(block: Any) -> int:
    """What a hidden channel costs in each cell of the block's output, in multiply-adds."""
    expand = (block.conv_pw.in_channels + _TRAFFIC) * math.prod(block.conv_dw.stride)
    return expand + 4 * math.prod(block.conv_dw.kernel_size) + _TRAFFIC + block.conv_pwl.out_channels


def _widths(errors: list[Tensor], costs: list[int], share: float) -> list[int]:
    """Narrow whichever block loses least for the work saved, until `share` of the work is left."""
    widths = [len(error) - 1 for error in errors]
    allowed = share * math.sumprod(widths, costs)
    while math.sumprod(widths, costs) > allowed and max(widths) > 2 * _MULTIPLE:
        prices = [
            (e[n - _MULTIPLE] - e[n]) / c if n > 2 * _MULTIPLE else math.inf for e, n, c in zip(errors, widths, costs)
        ]
        widths[prices.index(min(prices))] -= _MULTIPLE
    return widths


def _refit(conv: Any, inputs: Tensor, kept: Tensor) -> Tensor:
    """Give the same outputs from the kept inputs alone, by least squares. Returns the bias that this needs."""
    known = F.pad(kept, (0, 1), value=len(inputs) - 1)
    weight = conv.weight.flatten(1).double() @ torch.linalg.solve(inputs[known][:, known], inputs[known, :-1]).T
    conv.weight[:, kept, 0, 0] = weight[:, :-1].float()
    return weight[:, -1].float()


def prune(model: nn.Module, batches: Iterable[Tensor], share: float) -> None:
    """Narrow the blocks of `model` in place, to this share of their work. `batches` are pictures like its data."""
    if not (blocks := expanding_blocks(model)):
        raise ValueError("Pruning needs a backbone with MobileNet's inverted residual blocks.")
    inputs, gradients, cells = _measure(model.eval(), batches)
    with torch.no_grad():
        orders, errors = zip(*(_rank(b.conv_pwl, inputs[b.conv_pwl], gradients[b.conv_pwl]) for b in blocks))
        widths = _widths(list(errors), [cells[block.conv_pwl] * _work(block) for block in blocks], share)
        for block, order, width in zip(blocks, orders, widths):
            kept = torch.tensor(sorted(order[:width]))
            block.bn3.running_mean -= _refit(block.conv_pwl, inputs[block.conv_pwl], kept)
            if squeeze := getattr(block.se, "conv_reduce", None):
                squeeze.bias += _refit(squeeze, inputs[squeeze], kept)
            keep_channels(block, kept)
