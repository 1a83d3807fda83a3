"""Any timm network, or a user's module, as a source of feature maps at strides 8, 16 and 32."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.models._efficientnet_blocks import SqueezeExcite
from timm.models._features import FeatureGetterNet
from torch import Tensor, nn

from ..layers.basic import cut_squares
from ..layers.local_se import LocalSE

STRIDES = {2: 8, 3: 16, 4: 32}  # by stage, as TCHNet numbers them
DEFAULT_TILE = 256
_SE_SQUARE = 64  # pixels


class Backbone(nn.Module):
    """Normalises RGB in [0,1], pads it and runs `net`. See `CrowdCounter` for the arguments."""

    gain: Tensor
    offset: Tensor

    def __init__(
        self,
        net: str | nn.Module,
        args: dict[str, Any],
        pretrained: bool | str,
        tile_size: int | None,
        local_se: bool,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
    ) -> None:
        super().__init__()
        if isinstance(net, str):
            if not timm.is_model(net):
                raise ValueError(f"{net!r} is not in timm.list_models(). Give weights as pretrained_backbone=file.")
            if timm.get_pretrained_cfg_value(net, "fixed_input_size"):
                tile_size = tile_size or DEFAULT_TILE
                args = {"img_size": tile_size} | args
            net = _timm_features(net, args, pretrained)
        elif hasattr(net, "forward_intermediates"):  # a whole timm network, whose forward would give logits
            net = FeatureGetterNet(net, out_indices=(-3, -2, -1), prune=False)
        if tile_size is not None and (tile_size < 64 or tile_size % 32):
            raise ValueError(f"tile_size must be a multiple of 32 and at least 64, not {tile_size}.")
        self.net: Any = net
        declared = (getattr(module, "tile_size", None) for module in net.modules())
        self.tile_size: int | None = tile_size or next(filter(None, declared), None)
        cfg = getattr(net, "pretrained_cfg", None) or getattr(getattr(net, "model", None), "pretrained_cfg", {})
        self.normalisation = {
            "mean": list(mean or cfg.get("mean", timm.data.IMAGENET_DEFAULT_MEAN)),
            "std": list(std or cfg.get("std", timm.data.IMAGENET_DEFAULT_STD)),
        }
        means, stds = (torch.tensor(values).view(1, 3, 1, 1) for values in self.normalisation.values())
        self.register_buffer("gain", 1 / stds, persistent=False)
        self.register_buffer("offset", -means / stds, persistent=False)
        self.window: int | None = None  # set for a network that accepts no size but its own
        self.multiple = _SE_SQUARE if local_se else 32
        sides: dict[nn.Module, int] = {}  # the probe is one square high, so a layer's height is the square's side
        gates = [module for module in self.net.modules() if local_se and isinstance(module, SqueezeExcite)]
        for gate in gates:
            gate.register_forward_pre_hook(lambda module, args: sides.update({module: args[0].shape[2]}))
        self.channels = self._probe()
        for name, module in list(self.net.named_modules()):
            if module in sides:
                self.net.set_submodule(name, LocalSE(module, sides[module]))

    @torch.no_grad()
    def _probe(self) -> dict[int, int]:
        """Run the network once, to check its strides and learn its channels."""
        modes = {module: module.training for module in self.net.modules()}
        device = next(self.net.parameters(), self.gain).device
        x = torch.zeros(1, 3, _SE_SQUARE, 96, device=device)
        self.net.eval()
        try:
            maps = self.net(x)
        except (AssertionError, RuntimeError):
            if self.tile_size is None:
                raise
            self.window = self.tile_size
            maps = self.net(x := x.new_zeros(1, 3, self.window, self.window))
        for module, mode in modes.items():
            module.training = mode
        shapes = [tuple(level.shape) for level in maps[-3:]]
        if [shape[2:] for shape in shapes] != [(x.shape[2] // s, x.shape[3] // s) for s in STRIDES.values()]:
            raise ValueError(f"A backbone must end in maps at strides 8, 16 and 32; for {tuple(x.shape)} got {shapes}.")
        return {stage: shape[1] for stage, shape in zip(STRIDES, shapes)}

    def forward(self, images: Tensor, last_stage: int = 4) -> list[Tensor]:
        """The maps of stages 2 to `last_stage`, over the input padded with the mean colour."""
        x = (images * self.gain).add_(self.offset)
        if self.window is None:
            step = self.multiple
            rows, columns = ((side + step - 1) // step * step - side for side in x.shape[2:])
            return self._run(F.pad(x, (0, columns, 0, rows)), last_stage)
        squares = cut_squares(x, self.window)
        grids = (level.unflatten(0, squares.shape[:3]) for level in self._run(squares.flatten(0, 2), last_stage))
        return [grid.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3) for grid in grids]

    def _run(self, x: Tensor, last_stage: int) -> list[Tensor]:
        if last_stage < 4 and isinstance(self.net, FeatureGetterNet):
            getter: Any = self.net
            indices = list(getter.out_indices)[-3:][: last_stage - 1]
            return getter.model.forward_intermediates(x, indices=indices, stop_early=True, intermediates_only=True)
        return list(self.net(x))[-3:][: last_stage - 1]


def _timm_features(name: str, args: dict[str, Any], pretrained: bool | str) -> nn.Module:
    # The exportable layers give the same outputs; Twins does not export without them.
    options: dict[str, Any] = {"features_only": True, "out_indices": (-3, -2, -1), "exportable": True, **args}
    if not isinstance(pretrained, bool):
        options["pretrained_cfg_overlay"] = {"file": str(pretrained)}
    net: Any = timm.create_model(name, bool(pretrained), feature_cls="getter", **options)
    return net if hasattr(net.model, "forward_intermediates") else timm.create_model(name, bool(pretrained), **options)
