"""Tune a network through low-rank changes to its linear layers (Hu et al., ICLR 2022), which are small to ship."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class LowRank(nn.Module):
    """A linear layer whose weight is changed by `up @ down`, which starts at zero."""

    def __init__(self, linear: nn.Linear, rank: int) -> None:
        super().__init__()
        self.linear = linear
        self.down = nn.Parameter(torch.randn(rank, linear.in_features) / linear.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.linear.weight + self.up @ self.down, self.linear.bias)


def add_low_rank(net: nn.Module, rank: int) -> None:
    """Leave nothing in `net` to learn but a change of this rank to each linear layer."""
    for name, module in list(net.requires_grad_(False).named_modules()):
        if isinstance(module, nn.Linear):
            net.set_submodule(name, LowRank(module, rank))


@torch.no_grad()
def merge_low_rank[Net: nn.Module](net: Net) -> Net:
    """Make each changed layer a plain one again."""
    for name, module in list(net.named_modules()):
        if isinstance(module, LowRank):
            module.linear.weight += module.up @ module.down
            net.set_submodule(name, module.linear)
    return net
