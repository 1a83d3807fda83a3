"""CCTrans (Tian et al., 2021): Twins-SVT, PFA and MDC."""

from collections.abc import Sequence
from typing import Any

from timm.models import register_model
from torch import Tensor, nn

from ..layers import MDC, PFA
from .counter import CrowdCounter
from .registry import build_counter, counter_cfgs


class CCTrans(CrowdCounter):
    """CCTrans. The defaults are the paper's model.

    Args:
        backbone: See `CrowdCounter`, which also describes `levels`, `tile_size` and the other shared arguments.
        width: PFA's width.
        branch_width: The width of each MDC column.
        head_width: The width of the 3×3 convolution before the output.
        branches: MDC's branches to keep: the columns 1 to 3 and the shortcut 4. None keeps all.
        kernels, dilations: The convolutions of MDC's columns.
    """

    kind = "CCTrans"
    architecture = "cctrans_large"

    def __init__(
        self,
        *,
        backbone: str | nn.Module = "twins_svt_large",
        width: int = 256,
        branch_width: int = 128,
        head_width: int = 64,
        branches: Sequence[int] | None = None,
        kernels: Sequence[int] = (1, 3, 5),
        dilations: Sequence[int] = (1, 2, 3),
        **shared: Any,
    ) -> None:
        super().__init__(backbone=backbone, **shared)
        columns: dict[str, Any] = {"branches": branches, "kernels": kernels, "dilations": dilations}
        self.model_args |= {"width": width, "branch_width": branch_width, "head_width": head_width, **columns}
        self.pfa = PFA([self.backbone.channels[level] for level in self.levels], width=width)
        self.mdc = MDC(width, width=branch_width, **columns)
        self.add_heads(self.mdc.out_channels, head_width)

    def decode(self, levels: Sequence[Tensor], grid: Sequence[int]) -> Tensor:
        return self.mdc(self.pfa(levels, grid))


default_cfgs = counter_cfgs("cctrans_small", "cctrans_base", "cctrans_large")


@register_model
def cctrans_small(pretrained: bool = False, **kwargs: Any) -> CCTrans:
    return build_counter(CCTrans, "cctrans_small", pretrained, {"backbone": "twins_svt_small"}, **kwargs)


@register_model
def cctrans_base(pretrained: bool = False, **kwargs: Any) -> CCTrans:
    return build_counter(CCTrans, "cctrans_base", pretrained, {"backbone": "twins_svt_base"}, **kwargs)


@register_model
def cctrans_large(pretrained: bool = False, **kwargs: Any) -> CCTrans:
    return build_counter(CCTrans, "cctrans_large", pretrained, {}, **kwargs)
