"""The Poisson likelihood of local counts."""

import torch.nn.functional as F
from torch import Tensor, nn

from .targets import Points, target_map


class PoissonLoss(nn.Module):
    """λ − y + y·log(y/λ) over every square of `window` cells, for a predicted count λ and a true count y.

    It is summed over a map, divided by window² so that each head counts once, and averaged over the batch. Beside
    DM-Count's loss it steadies the count, and it has a gradient where the density has fallen to nearly zero. The
    target is a list of points, or a map like the density, such as a teacher's.

    Example:
        >>> PoissonLoss()(torch.rand(1, 1, 32, 32), [torch.tensor([[100.0, 60.0]])])
    """

    def __init__(self, *, window: int = 3, stride: int = 8) -> None:
        super().__init__()
        self.window, self.stride = window, stride

    def forward(self, density: Tensor, target: Points | Tensor) -> Tensor:
        maps = density, target_map(target, density, self.stride)
        rate, true = (F.avg_pool2d(F.pad(x.float(), [self.window - 1] * 4), self.window, 1) for x in maps)
        return (rate - true + true * ((true + 1e-12).log() - (rate + 1e-12).log())).sum() / len(density)
