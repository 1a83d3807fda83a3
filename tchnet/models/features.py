"""Build a network that gives feature maps, from a timm name or a user's module."""

import re
from typing import Any

import timm
from torch import Tensor, nn

from .vit import PATCH, ViTPyramid

DEFAULT_TILE = 256
_LARGEST_TILE, _LARGEST_FIXED_TILE = 2048, 1024  # position tables and attention grow with the square of the area
_ANY_SIZE_VITS, _ONE_SIZE_VITS = ("vision_transformer", "deit", "eva"), ("beit", "vision_transformer_relpos")


class _LastStages(nn.Module):
    out_indices = (-3, -2, -1)

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.model.forward_intermediates(x, indices=self.out_indices, intermediates_only=True)


def build_features(
    net: str | nn.Module, args: dict[str, Any], pretrained: bool | str, tile_size: int | None
) -> tuple[nn.Module, int | None]:
    """The network, and the size of its tiles if it needs one. See `CrowdCounter` for the arguments."""
    _check_tile(tile_size, _LARGEST_TILE)
    if isinstance(net, str):
        net, tile_size = _from_timm(net, args, pretrained, tile_size)
    if _family(type(net)) in _ANY_SIZE_VITS + _ONE_SIZE_VITS:
        net = ViTPyramid(net)
    elif hasattr(net, "forward_intermediates"):  # a whole timm network, whose forward would give logits
        net = _LastStages(net)
    declared = (getattr(module, "tile_size", None) for module in net.modules())
    return net, tile_size or next(filter(None, declared), None)


def _family(definition: Any) -> str:
    return definition.__module__.removeprefix("timm.models.")


def _check_tile(tile_size: int | None, largest: int) -> None:
    if tile_size is not None and (not 64 <= tile_size <= largest or tile_size % 32):
        raise ValueError(f"tile_size must be a multiple of 32 from 64 to {largest} for this backbone, not {tile_size}.")


def _from_timm(name: str, args: dict[str, Any], pretrained: bool | str, tile: int | None) -> tuple[Any, int | None]:
    if not timm.is_model(name):
        raise ValueError(f"{name!r} is not in timm.list_models(). Give weights as pretrained_backbone=file.")
    if not isinstance(pretrained, bool):
        args = args | {"pretrained_cfg_overlay": {"file": str(pretrained)}}
    family = _family(timm.models.model_entrypoint(name))
    if family in _ANY_SIZE_VITS:
        args = {"dynamic_img_size": True} | args
        return timm.create_model(name, bool(pretrained), **args), tile
    if timm.get_pretrained_cfg_value(name, "fixed_input_size"):
        _check_tile(tile := tile or DEFAULT_TILE, _LARGEST_FIXED_TILE)
        if family in _ONE_SIZE_VITS:
            side = tile // PATCH * int(re.findall(r"patch(\d+)", name)[0])
            args = {"img_size": side} | args
            return timm.create_model(name, bool(pretrained), **args), tile
        args = {"img_size": tile} | args
    # The exportable layers give the same outputs; Twins does not export without them.
    args = {"features_only": True, "out_indices": (-3, -2, -1), "exportable": True, **args}
    net: Any = timm.create_model(name, bool(pretrained), feature_cls="getter", **args)
    if not hasattr(net.model, "forward_intermediates"):
        net = timm.create_model(name, bool(pretrained), **args)
    return net, tile
