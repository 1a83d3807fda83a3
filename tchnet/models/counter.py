"""What every counting model shares."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from ..layers import DensityHead, SizeHead
from ..layers.normalise import Normalise
from .backbone import STRIDES, Backbone
from .features import build_features
from .pretrained import PretrainedModule


class CrowdCounter(PretrainedModule):
    """A backbone, and a `decode` that a subclass supplies.

    `forward` takes (B,3,H,W) RGB in [0,1] of any size. It returns a non-negative (B,1,⌈H/8⌉,⌈W/8⌉) map whose sum
    is the number of people.

    Args:
        backbone: A timm name, of a pyramid or a plain ViT; or a module that maps normalised images to a list of
            maps ending at strides 8, 16 and 32.
        backbone_args: Passed to `timm.create_model`.
        pretrained_backbone: True for the backbone's ImageNet weights, or the file that holds them. Not saved.
        levels: The stages that the head uses, from 2, 3 and 4 (strides 8, 16 and 32).
        tile_size: The square size that the model is trained at and that `predict` runs it at. It defaults to 256
            for a backbone that timm marks as fixed-size, such as CMT, and otherwise to None: any size.
        max_tile: For a plain ViT, the largest tile that `predict` runs, a multiple of 32; by default 416. Make it the
            size of the training crops, since a ViT's count drifts with the size of its input.
        local_se: Make a MobileNet's or EfficientNet's squeeze-and-excitation pool over 192 px, not the whole picture.
        head_size: The size in pixels to which `predict` scales heads. The model then also predicts their size.
        mean, std: The normalisation. They default to the backbone's own.
    """

    def __init__(
        self,
        *,
        backbone: str | nn.Module,
        backbone_args: dict[str, Any] | None = None,
        pretrained_backbone: bool | str = False,
        levels: Sequence[int] = (2, 3, 4),
        tile_size: int | None = None,
        max_tile: int | None = None,
        local_se: bool = False,
        head_size: float | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if not levels or not set(levels) <= STRIDES.keys():
            raise ValueError(f"levels must be chosen from {list(STRIDES)}, not {list(levels)}.")
        if head_size is not None and not 4 <= head_size <= 256:
            raise ValueError(f"head_size must be from 4 to 256 pixels, or None, not {head_size}.")
        self.levels, self.head_size = sorted(set(levels)), head_size
        net, self.tile_size = build_features(backbone, backbone_args or {}, pretrained_backbone, tile_size)
        self.max_tile: int | None = getattr(net, "max_tile", None)
        if max_tile is not None:
            if not self.max_tile or max_tile < 64 or max_tile % 32:
                raise ValueError(f"max_tile needs a plain ViT, and a multiple of 32 from 64 up; it is {max_tile}.")
            self.max_tile = max_tile
        cfg = getattr(net, "pretrained_cfg", None) or getattr(getattr(net, "model", None), "pretrained_cfg", {})
        self.normalise = Normalise(
            mean or cfg.get("mean", IMAGENET_DEFAULT_MEAN), std or cfg.get("std", IMAGENET_DEFAULT_STD)
        )
        self.backbone = Backbone(net, self.tile_size, local_se)
        self.model_args = {
            "backbone": backbone if isinstance(backbone, str) else None,
            "backbone_args": dict(backbone_args or {}),
            "levels": self.levels,
            "tile_size": self.tile_size,
            "max_tile": max_tile,
            "local_se": local_se,
            "head_size": head_size,
            "mean": self.normalise.mean,
            "std": self.normalise.std,
        }

    def add_heads(self, channels: int, width: int) -> None:
        """Build the layers that follow `decode`."""
        self.head = DensityHead(channels, width)
        self.size_head = SizeHead(channels, width) if self.head_size else None

    @property
    def stage_channels(self) -> list[int]:
        """The channels of stages 2, 3 and 4, as `PMLP` takes them."""
        return list(self.backbone.channels.values())

    def forward_features(self, images: Tensor, last_stage: int | None = None) -> list[Tensor]:
        """The backbone's maps from stage 2 to `last_stage`, which defaults to the last that the head uses."""
        if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
            raise ValueError(f"Expected (B,3,H,W) floats in [0,1], not {tuple(images.shape)} {images.dtype}.")
        return self.backbone(self.normalise(images), last_stage or self.levels[-1])

    def decode(self, levels: Sequence[Tensor], grid: Sequence[int]) -> Tensor:
        """Merge the chosen levels into one map of size `grid`."""
        raise NotImplementedError

    def forward_heads(self, features: Sequence[Tensor], size: Sequence[int], *heads: Any) -> list[Tensor]:
        """Each head's map for `forward_features` of pictures of this (height, width)."""
        decoded = self.decode([features[level - 2] for level in self.levels], features[0].shape[-2:])
        # Indexing, since torch.export would guard a slice on whether any padding is cut off.
        rows, columns = (torch.arange((side + 7) // 8, device=decoded.device) for side in size)
        return [head(decoded).index_select(2, rows).index_select(3, columns) for head in heads]

    def density_and_sizes(self, images: Tensor) -> list[Tensor]:
        """The density, and a map like it of head sizes in pixels. It needs a model with a `head_size`."""
        return self.forward_heads(self.forward_features(images), images.shape[-2:], self.head, self.size_head)

    def forward(self, images: Tensor, stage: int | None = None) -> Tensor:
        """The density map; or, for PMLP, the features of `stage` from a pass that stops there."""
        if stage is None:
            return self.forward_heads(self.forward_features(images), images.shape[-2:], self.head)[0]
        if stage not in STRIDES:
            raise ValueError(f"stage must be one of {list(STRIDES)}, not {stage}.")
        return self.forward_features(images, stage)[-1]
