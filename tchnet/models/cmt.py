"""CMT (Guo et al., CVPR 2022) as an ordinary timm model."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import LayerNorm2d, SelectAdaptivePool2d, to_2tuple
from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

from ..layers.cmt import CMTBlock, Grid, resize_position_bias
from .cmt_checkpoints import convert_cmt_checkpoint, read_cmt_checkpoint


class CMTStage(nn.Module):
    """A 2×2 patch embedding, then blocks that share one position table built for `grid`."""

    def __init__(
        self,
        in_channels: int,
        channels: int,
        heads: int,
        reduction: int,
        mlp_ratio: float,
        drop_paths: Sequence[float],
        grid: Grid,
    ) -> None:
        super().__init__()
        self.grid, self.reduction = grid, reduction
        self.embed = nn.Conv2d(in_channels, channels, 2, stride=2)
        self.norm = LayerNorm2d(channels, eps=1e-5)
        queries = grid[0] * grid[1]
        self.position_bias = nn.Parameter(torch.zeros(heads, queries, queries // reduction**2))
        self.blocks = nn.ModuleList(CMTBlock(channels, heads, reduction, mlp_ratio, rate) for rate in drop_paths)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.embed(x))
        bias = resize_position_bias(self.position_bias, self.grid, (x.shape[2], x.shape[3]), self.reduction)
        for block in self.blocks:
            x = block(x, bias)
        return x


class CMTBackbone(nn.Module):
    """CMT: a convolutional stem and four stages at strides 4, 8, 16 and 32. The defaults are CMT-B.

    The input is a normalised (B,3,H,W) of any size, which is zero-padded to a multiple of 32. The position tables
    are built for `img_size` and resized for other sizes; their memory grows with the square of the area.
    `forward` returns class logits, and `forward_intermediates` the stages' maps.
    """

    def __init__(
        self,
        *,
        img_size: int | Sequence[int] = 256,
        in_chans: int = 3,
        num_classes: int = 1000,
        global_pool: str = "avg",
        stem_width: int = 38,
        widths: Sequence[int] = (76, 152, 304, 608),
        depths: Sequence[int] = (4, 4, 20, 4),
        heads: Sequence[int] = (1, 2, 4, 8),
        reductions: Sequence[int] = (8, 4, 2, 1),
        mlp_ratio: float = 4.0,
        head_width: int = 1280,
        drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.head_hidden_size = widths[-1], head_width
        self.stem = nn.Sequential()
        for channels, stride in ((in_chans, 2), (stem_width, 1), (stem_width, 1)):
            self.stem.extend([nn.Conv2d(channels, stem_width, 3, stride, 1), nn.GELU(), nn.BatchNorm2d(stem_width)])
        height, width = (side + -side % 32 for side in to_2tuple(img_size))
        self.tile_size = height  # a counter on this network runs in tiles that its position tables fit
        rates = iter(drop_path_rate * i / max(sum(depths) - 1, 1) for i in range(sum(depths)))
        self.stages = nn.ModuleList()
        self.feature_info = []
        for i, (before, after) in enumerate(zip((stem_width, *widths), widths)):
            stride = 4 << i
            drops, grid = [next(rates) for _ in range(depths[i])], (height // stride, width // stride)
            self.stages.append(CMTStage(before, after, heads[i], reductions[i], mlp_ratio, drops, grid))
            self.feature_info.append({"num_chs": after, "reduction": stride, "module": f"stages.{i}"})
        self.pre_logits: nn.Module = nn.Sequential(
            nn.Conv2d(widths[-1], head_width, 1), nn.BatchNorm2d(head_width), nn.SiLU()
        )
        self.head_drop = nn.Dropout(drop_rate)
        self.reset_classifier(num_classes, global_pool)
        for module in self.modules():
            if isinstance(module, CMTBlock):  # start each block near the identity
                nn.init.constant_(module.ffn.norm3.weight, 0.1)
        self.to(device=device, dtype=dtype)

    def get_classifier(self) -> nn.Module:
        return self.head

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        self.num_classes = num_classes
        if global_pool is not None:
            self.global_pool = SelectAdaptivePool2d(pool_type=global_pool, flatten=bool(global_pool))
        features, like = self.head_hidden_size * self.global_pool.feat_mult(), next(self.stem.parameters())
        self.head: nn.Module = nn.Linear(features, num_classes).to(like) if num_classes else nn.Identity()

    def _take(self, indices: int | Sequence[int] | None) -> tuple[list[int], int]:
        """The chosen stages and the last of them. As in timm, a number means the last so many."""
        stages = range(len(self.stages))
        take = [stages[i] for i in indices] if isinstance(indices, Sequence) else list(stages[-(indices or 0) :])
        return take, max(take)

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | Sequence[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> Any:
        """timm's feature interface: the chosen stages' maps, after the last map unless `intermediates_only`."""
        if output_fmt != "NCHW":
            raise ValueError("CMT's feature maps are NCHW.")
        take, last = self._take(indices)
        x = F.pad(x, (0, -x.shape[3] % 32, 0, -x.shape[2] % 32))
        x = self.stem(x.contiguous(memory_format=torch.channels_last))
        maps = []
        for i in range(last + 1 if stop_early else len(self.stages)):
            x = self.stages[i](x)
            if i in take:
                maps.append(x)
        return maps if intermediates_only else (x, maps)

    def prune_intermediate_layers(self, indices: Any = 1, prune_norm: bool = False, prune_head: bool = True) -> Any:
        """timm's feature interface: drop what the chosen stages do not need."""
        take, last = self._take(indices)
        del self.stages[last + 1 :]
        if prune_head:
            self.pre_logits = nn.Identity()
            self.reset_classifier(0)
        return take

    def forward_features(self, x: Tensor) -> Tensor:
        return self.forward_intermediates(x)[0]

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = self.head_drop(self.global_pool(self.pre_logits(x)))
        return x if pre_logits else self.head(x.movedim(1, -1)).movedim(-1, 1)  # a map, if it is not pooled

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


def _cfg(name: str, size: int) -> dict[str, Any]:
    return {
        "url": f"https://github.com/ggjy/CMT.pytorch/releases/download/release-v1/{name}.pth",
        "input_size": (3, size, size),
        "fixed_input_size": True,
        "first_conv": "stem.0",
        "classifier": "head",
    }


_SIZES = {"cmt_tiny": 160, "cmt_xs": 192, "cmt_small": 224, "cmt_base": 256}
default_cfgs = generate_default_cfgs({f"{name}.in1k": _cfg(name, size) for name, size in _SIZES.items()})


def _create(name: str, pretrained: bool, **kwargs: Any) -> Any:
    overlay = dict(kwargs.pop("pretrained_cfg_overlay", None) or {})
    if (
        pretrained
        and not isinstance(kwargs.get("pretrained_cfg"), dict)
        and not {"state_dict", "hf_hub_id"} & {*overlay}
    ):
        # timm's own reader would take `model_ema` from the authors' files in preference to `model`.
        source = overlay.get("file") or overlay.get("url") or _cfg(name, 0)["url"]
        overlay["state_dict"] = read_cmt_checkpoint(source, kwargs.get("cache_dir"))
    model = build_model_with_cfg(
        CMTBackbone,
        name,
        pretrained,
        pretrained_cfg_overlay=overlay,
        pretrained_filter_fn=convert_cmt_checkpoint,
        feature_cfg={"out_indices": (0, 1, 2, 3), "feature_cls": "getter"},
        **kwargs,
    )
    for module in model.modules():  # or the configuration would keep a second copy of the weights alive
        getattr(module, "pretrained_cfg", {}).pop("state_dict", None)
    return model


@register_model
def cmt_tiny(pretrained: bool = False, **kwargs: Any) -> CMTBackbone:
    args = {"stem_width": 16, "widths": (46, 92, 184, 368), "depths": (2, 2, 10, 2), "mlp_ratio": 3.6}
    return _create("cmt_tiny", pretrained, **args | {"drop_path_rate": 0.1} | kwargs)


@register_model
def cmt_xs(pretrained: bool = False, **kwargs: Any) -> CMTBackbone:
    args = {"stem_width": 16, "widths": (52, 104, 208, 416), "depths": (3, 3, 12, 3), "mlp_ratio": 3.77}
    return _create("cmt_xs", pretrained, **args | {"drop_path_rate": 0.08} | kwargs)


@register_model
def cmt_small(pretrained: bool = False, **kwargs: Any) -> CMTBackbone:
    args = {"stem_width": 32, "widths": (64, 128, 256, 512), "depths": (3, 3, 16, 3)}
    return _create("cmt_small", pretrained, **args | {"drop_path_rate": 0.1} | kwargs)


@register_model
def cmt_base(pretrained: bool = False, **kwargs: Any) -> CMTBackbone:
    return _create("cmt_base", pretrained, **{"drop_path_rate": 0.25} | kwargs)
