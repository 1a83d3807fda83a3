"""TCHNet's progressive multi-granularity learning process."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from .targets import Points, dot_map


class PMLP(nn.Module):
    """λ times the binary cross-entropy of "this cell holds a head", at one stage's stride (equations 8-9).

    It owns one 1×1 head for each of stages 2, 3 and 4, used in training only. Give its parameters to the model's
    optimiser: a separate AdamW would cancel λ.

    Args:
        channels: The channels of stages 2, 3 and 4, which is `model.stage_channels`.
        weight: λ.

    Example:
        >>> for stage in pmlp.stages:  # before the full network's step
        ...     pmlp(stage, model(images, stage=stage), points).backward()
        ...     optimizer.step()
        ...     optimizer.zero_grad(set_to_none=True)
    """

    stages = (2, 3, 4)

    def __init__(self, channels: Sequence[int], *, weight: float = 0.01) -> None:
        super().__init__()
        self.weight = weight
        self.heads = nn.ModuleDict({str(s): nn.Conv2d(c, 1, 1) for s, c in zip(self.stages, channels, strict=True)})

    def forward(self, stage: int, features: Tensor, points: Points) -> Tensor:
        """The loss for (B,C,H,W) `features` of `stage`, whose stride is 2^(stage+1)."""
        if stage not in self.stages:
            raise ValueError(f"stage must be one of {self.stages}, not {stage}.")
        logits = self.heads[str(stage)](features).float()
        occupied = dot_map(points, logits, 2 ** (stage + 1)).clamp_max(1)
        return self.weight * F.binary_cross_entropy_with_logits(logits, occupied)
