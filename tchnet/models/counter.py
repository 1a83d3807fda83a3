"""What every counting model shares."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from .backbone import STRIDES, Backbone
from .pretrained import PretrainedModule


class CrowdCounter(PretrainedModule):
    """A backbone, and a `forward_head` that a subclass supplies.

    `forward` takes (B,3,H,W) RGB in [0,1] of any size. It returns a non-negative (B,1,⌈H/8⌉,⌈W/8⌉) map whose sum
    is the number of people.

    Args:
        backbone: A timm name, or a module that maps normalised images to a list of maps ending at strides 8/16/32.
        backbone_args: Passed to `timm.create_model`.
        pretrained_backbone: True for the backbone's ImageNet weights, or the file that holds them. Not saved.
        levels: The stages that the head uses, from 2, 3 and 4 (strides 8, 16 and 32).
        tile_size: The square size that the model is trained at and that `predict` runs it at. It defaults to 256
            for a backbone that timm marks as fixed-size, such as CMT, and otherwise to None: any size.
        local_se: Make a MobileNet's or EfficientNet's squeeze-and-excitation pool over 192 px, not the whole picture.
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
        local_se: bool = False,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if not levels or not set(levels) <= STRIDES.keys():
            raise ValueError(f"levels must be chosen from {list(STRIDES)}, not {list(levels)}.")
        self.levels = sorted(set(levels))
        self.backbone = Backbone(backbone, backbone_args or {}, pretrained_backbone, tile_size, local_se, mean, std)
        self.tile_size = self.backbone.tile_size
        self.model_args = {
            "backbone": backbone if isinstance(backbone, str) else None,
            "backbone_args": dict(backbone_args or {}),
            "levels": self.levels,
            "tile_size": self.tile_size,
            "local_se": local_se,
            **self.backbone.normalisation,
        }

    @property
    def stage_channels(self) -> list[int]:
        """The channels of stages 2, 3 and 4, as `PMLP` takes them."""
        return list(self.backbone.channels.values())

    def forward_features(self, images: Tensor, last_stage: int | None = None) -> list[Tensor]:
        """The backbone's maps from stage 2 to `last_stage`, which defaults to the last that the head uses."""
        if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
            raise ValueError(f"Expected (B,3,H,W) floats in [0,1], not {tuple(images.shape)} {images.dtype}.")
        return self.backbone(images, last_stage or self.levels[-1])

    def forward_head(self, features: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """The density map for `forward_features` of pictures of this (height, width)."""
        density = self.regress([features[level - 2] for level in self.levels], features[0].shape[-2:])
        return density.narrow(2, 0, (size[0] + 7) // 8).narrow(3, 0, (size[1] + 7) // 8)

    def regress(self, levels: Sequence[Tensor], grid: Sequence[int]) -> Tensor:
        """Turn the chosen levels into a density map of size `grid`."""
        raise NotImplementedError

    def forward(self, images: Tensor, stage: int | None = None) -> Tensor:
        """The density map; or, for PMLP, the features of `stage` from a pass that stops there."""
        if stage is None:
            return self.forward_head(self.forward_features(images), images.shape[-2:])
        if stage not in STRIDES:
            raise ValueError(f"stage must be one of {list(STRIDES)}, not {stage}.")
        return self.forward_features(images, stage)[-1]
