"""A plain vision transformer as a pyramid of feature maps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PATCH = 16  # pixels of the input to a token, whatever the network's own patch


class ViTPyramid(nn.Module):
    """Maps at strides 8, 16 and 32 from the tokens after each third of a timm ViT's blocks.

    The input is resized so that a patch covers 16 of its pixels. A pixel shuffle then gives stride 8, and pooling 32.
    """

    max_tile = 416  # attention's cost grows with the square of the area

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.patch = model, model.patch_embed.patch_size[0]
        self.pretrained_cfg = getattr(model, "pretrained_cfg", {})
        self.taps = sorted({max(0, len(model.blocks) * third // 3 - 1) for third in (1, 2, 3)})
        model.prune_intermediate_layers(self.taps, prune_norm=True, prune_head=True)
        if not getattr(model, "dynamic_img_size", False):
            self.tile_size = model.patch_embed.grid_size[0] * PATCH
        self.project = nn.Linear(len(self.taps) * model.embed_dim, 4 * 48 + 96)

    def tokens(self, x: Tensor) -> Tensor:
        """The ViT's own part: (B,3,H,W) to (B,H/16,W/16,C)."""
        rows, columns = x.shape[2] // PATCH, x.shape[3] // PATCH
        if self.patch != PATCH:
            x = F.interpolate(x, (rows * self.patch, columns * self.patch), mode="bicubic")
        taps = self.model.forward_intermediates(x, indices=self.taps, output_fmt="NLC", intermediates_only=True)
        return torch.cat([F.layer_norm(tap, tap.shape[-1:]) for tap in taps], dim=2).unflatten(1, (rows, columns))

    def forward(self, x: Tensor) -> list[Tensor]:
        """(B,3,H,W), normalised and with sides that are multiples of 32, to maps of 48, 96 and 96 channels."""
        fine, middle = self.project(self.tokens(x)).permute(0, 3, 1, 2).split([4 * 48, 96], dim=1)
        return [F.pixel_shuffle(fine, 2), middle, F.avg_pool2d(middle, 2)]
