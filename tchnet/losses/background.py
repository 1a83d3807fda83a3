"""A penalty on faint density where there is nobody."""

import torch.nn.functional as F
from torch import Tensor, nn

from .targets import Points, target_map


class BackgroundLoss(nn.Module):
    """The square root of the density more than two cells from all heads, summed over a map and averaged over the batch.

    The other losses ask for the expected count, which gives a little of a person to anything like a head, and over an
    empty scene that adds up. The root presses hardest on what is faint. The target is as for `PoissonLoss`.

    Example:
        >>> BackgroundLoss()(torch.rand(1, 1, 32, 32), [torch.tensor([[100.0, 60.0]])])
    """

    def __init__(self, *, stride: int = 8) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, density: Tensor, target: Points | Tensor) -> Tensor:
        away = F.avg_pool2d(target_map(target, density, self.stride), 5, 1, 2, divisor_override=1) < 0.2
        return ((density.float() * away + 1e-4).sqrt() - 0.01).sum() / len(density)
