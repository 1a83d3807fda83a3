"""What torchvision's v2 transforms lack for points."""

import torch
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as TF


class RandomHeadCrop(nn.Module):
    """A square crop that usually holds a head. Uniform crops seldom reach the heads along a picture's top.

    It is called as ``transform(image, points)``, alone or in a `v2.Compose`. A smaller picture is kept whole.

    Args:
        size: The side in pixels.
        head_share: The share of crops that are placed around a random head. The rest are uniform.
    """

    def __init__(self, size: int, head_share: float = 0.7) -> None:
        super().__init__()
        self.size, self.head_share = size, head_share

    def forward(self, image: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        whole = torch.tensor(image.shape[:0:-1])
        size, heads = whole.clamp_max(self.size), points.as_subclass(Tensor)
        corner = torch.rand(2) * (whole - size + 1)
        if len(heads) and torch.rand(()) < self.head_share:
            corner = heads[torch.randint(len(heads), ())] - torch.rand(2) * (size - 1)
        (left, top), (width, height) = corner.long().clamp_min(0).minimum(whole - size).tolist(), size.tolist()
        return TF.crop(image, top, left, height, width), TF.crop(points, top, left, height, width)
