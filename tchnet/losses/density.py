"""The count and total variation terms, and the papers' combined losses."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .targets import Points, dot_map, gaussian_map
from .transport import OTLoss


class CountLoss(nn.Module):
    """|predicted count − true count|, averaged over the batch.

    With `smooth=True` it is the smooth L1 distance, CCTrans's weak supervision. The target is a list of points, or
    the B counts.

    Example:
        >>> CountLoss(smooth=True)(torch.rand(2, 1, 32, 32), torch.tensor([480.0, 12.0]))
    """

    def __init__(self, *, smooth: bool = False, stride: int = 8) -> None:
        super().__init__()
        self.smooth, self.stride = smooth, stride

    def forward(self, density: Tensor, target: Points | Tensor | Sequence[float]) -> Tensor:
        predicted = density.float().flatten(1).sum(1)
        items = [torch.as_tensor(item) for item in target]
        if all(item.numel() == 1 for item in items):
            counts = torch.stack(items).flatten().to(predicted)
        else:
            counts = dot_map(items, density, self.stride).sum((1, 2, 3))
        if counts.shape != predicted.shape:
            raise ValueError(f"Got {len(counts)} counts for {len(predicted)} density maps.")
        return (F.smooth_l1_loss if self.smooth else F.l1_loss)(predicted, counts)


class TVLoss(nn.Module):
    """n·‖density/S − y/n‖₁ averaged over the batch, for n heads, y of them in each cell, and a density sum S.

    This is DM-Count's total variation term as its authors compute it, without the ½ of TCHNet's equation 17.
    """

    def __init__(self, *, stride: int = 8) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, density: Tensor, points: Points) -> Tensor:
        z, y = density.float().flatten(1), dot_map(points, density, self.stride).flatten(1)
        share = z / (z.sum(1, keepdim=True) + 1e-6)
        return (share * y.sum(1, keepdim=True) - y).abs().sum(1).mean()


class DMCountLoss(nn.Module):
    """count + 0.1·OT + 0.01·TV: DM-Count's loss (Wang et al., NeurIPS 2020), and TCHNet's equation 15.

    `reduction` is the OT term's; see `OTLoss`.

    Example:
        >>> DMCountLoss()(model(images), points).backward()
    """

    def __init__(
        self, *, ot_weight: float = 0.1, tv_weight: float = 0.01, reduction: str = "sum", stride: int = 8
    ) -> None:
        super().__init__()
        self.ot_weight, self.tv_weight = ot_weight, tv_weight
        self.count = CountLoss(stride=stride)
        self.ot = OTLoss(stride=stride, reduction=reduction)
        self.tv = TVLoss(stride=stride)

    def forward(self, density: Tensor, points: Points) -> Tensor:
        loss = self.count(density, points) + self.tv_weight * self.tv(density, points)
        return loss + self.ot_weight * self.ot(density, points)


class CCTransLoss(nn.Module):
    """count + 0.01·OT + L2: CCTrans's fully supervised loss (Tian et al., 2021).

    L2 is the squared error against `gaussian_map`, summed over cells and averaged over the batch. `reduction` is the
    OT term's; see `OTLoss`.
    """

    def __init__(
        self, *, ot_weight: float = 0.01, l2_weight: float = 1.0, reduction: str = "sum", stride: int = 8
    ) -> None:
        super().__init__()
        self.ot_weight, self.l2_weight, self.stride = ot_weight, l2_weight, stride
        self.count = CountLoss(stride=stride)
        self.ot = OTLoss(stride=stride, reduction=reduction)

    def forward(self, density: Tensor, points: Points) -> Tensor:
        l2 = (density.float() - gaussian_map(points, density, self.stride)).square().sum() / len(density)
        return self.count(density, points) + self.ot_weight * self.ot(density, points) + self.l2_weight * l2
