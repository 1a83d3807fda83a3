"""TCHNet: a backbone, MFAM and MSRM."""

from collections.abc import Sequence
from typing import Any

from timm.models import register_model
from torch import Tensor, nn

from ..layers import MFAM, MSRM
from ..layers.basic import upsample
from .counter import CrowdCounter
from .registry import build_counter, counter_cfgs


class TCHNet(CrowdCounter):
    """TCHNet. The defaults are the paper's model.

    Args:
        backbone: See `CrowdCounter`, which also describes `levels`, `tile_size` and the other shared arguments.
        width: MFAM's projection width; None keeps the backbone's channels, as the paper does.
        branch_width: The width of each MSRM column, and of the head.
        branches: MSRM's branches to keep, from 1 to 4. None keeps all.
        kernels, dilations: The convolutions of MSRM's columns.
    """

    kind = "TCHNet"
    architecture = "tchnet_base"

    def __init__(
        self,
        *,
        backbone: str | nn.Module = "cmt_base",
        width: int | None = None,
        branch_width: int = 64,
        branches: Sequence[int] | None = None,
        kernels: Sequence[int] = (1, 3, 5),
        dilations: Sequence[int] = (1, 2, 3),
        **shared: Any,
    ) -> None:
        super().__init__(backbone=backbone, **shared)
        columns: dict[str, Any] = {"branches": branches, "kernels": kernels, "dilations": dilations}
        self.model_args |= {"width": width, "branch_width": branch_width, **columns}
        self.mfam = MFAM([self.backbone.channels[level] for level in self.levels], width=width)
        self.msrm = MSRM(self.mfam.out_channels, width=branch_width, **columns)
        self.add_heads(self.msrm.out_channels, branch_width)

    def decode(self, levels: Sequence[Tensor], grid: Sequence[int]) -> Tensor:
        merged = self.mfam(levels)
        return self.msrm(merged if self.levels[0] == 2 else upsample(merged, grid))


default_cfgs = counter_cfgs("tchnet_mobile", "tchnet_dino", "tchnet_tiny", "tchnet_xs", "tchnet_small", "tchnet_base")


@register_model
def tchnet_mobile(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    args = {"backbone": "mobilenetv3_large_100.ra_in1k", "local_se": True, "width": 48, "branch_width": 24}
    return build_counter(TCHNet, "tchnet_mobile", pretrained, args | {"head_size": 20.0}, **kwargs)


@register_model
def tchnet_dino(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    args = {"backbone": "vit_small_patch14_reg4_dinov2.lvd142m", "width": 64, "branch_width": 32}
    return build_counter(TCHNet, "tchnet_dino", pretrained, args | {"head_size": 20.0}, **kwargs)


@register_model
def tchnet_tiny(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    return build_counter(TCHNet, "tchnet_tiny", pretrained, {"backbone": "cmt_tiny", "branch_width": 32}, **kwargs)


@register_model
def tchnet_xs(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    return build_counter(TCHNet, "tchnet_xs", pretrained, {"backbone": "cmt_xs", "branch_width": 32}, **kwargs)


@register_model
def tchnet_small(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    return build_counter(TCHNet, "tchnet_small", pretrained, {"backbone": "cmt_small"}, **kwargs)


@register_model
def tchnet_base(pretrained: bool = False, **kwargs: Any) -> TCHNet:
    return build_counter(TCHNet, "tchnet_base", pretrained, {}, **kwargs)
