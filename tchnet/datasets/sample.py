"""A labelled picture."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Sample:
    """A picture's file and label, in pixels of the upright picture.

    Attributes:
        points: (N,2) heads, or None for a count-only label.
        count: The number of people, or None for no label.
        origin: The file that holds the label.
        sizes: (N,) head sizes where boxes or keypoints tell them, and NaN elsewhere.
        ignore: (M,4) boxes, as left, top, right and bottom, that hold unlabelled people. None if there are none.
    """

    path: Path
    points: Tensor | None = None
    count: float | None = None
    origin: Path | None = None
    sizes: Tensor | None = None
    ignore: Tensor | None = None

    def labelled_mask(self, size: tuple[int, int]) -> Tensor:
        """An (H,W) mask for this (width, height): false in the ignore regions, except around a labelled head."""
        mask = torch.ones(size[::-1], dtype=torch.bool)
        if self.ignore is not None and self.points is not None and self.sizes is not None:
            reach = 0.75 * self.sizes.nan_to_num(16)[:, None]
            for boxes, value in (
                (self.ignore, False),
                (torch.cat([self.points - reach, self.points + reach], 1), True),
            ):
                for left, top, right, bottom in boxes.round().long().clamp_min(0).tolist():
                    mask[top:bottom, left:right] = value
        return mask
