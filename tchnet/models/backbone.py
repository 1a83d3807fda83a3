"""Run a network that gives feature maps at strides 8, 16 and 32, on pictures of any size."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..layers.basic import in_windows, pad_to_multiple
from ..layers.local_se import SQUARE, localise_gates

STRIDES = {2: 8, 3: 16, 4: 32}  # by stage, as TCHNet numbers them


class Backbone(nn.Module):
    """Pads a normalised input to what `net` accepts, and runs it. See `CrowdCounter` for the arguments."""

    def __init__(self, net: nn.Module, tile_size: int | None, local_se: bool) -> None:
        super().__init__()
        self.net: Any = net
        self.window: int | None = None  # set for a network that accepts no size but its own
        self.multiple = SQUARE if local_se else 32
        if local_se:
            localise_gates(net, partial(self._probe, SQUARE, 96))
        try:
            self.channels = self._probe(SQUARE, 2 * SQUARE)
        except (AssertionError, RuntimeError):
            if tile_size is None:
                raise
            self.window, self.channels = tile_size, self._probe(tile_size, tile_size)

    @torch.no_grad()
    def _probe(self, height: int, width: int) -> dict[int, int]:
        """Run the network once, to check its strides and learn its channels."""
        modes = {module: module.training for module in self.net.modules()}
        x = next(self.net.parameters(), torch.empty(0)).new_zeros(1, 3, height, width)
        try:
            shapes = [tuple(level.shape) for level in self.net.eval()(x)[-3:]]
        finally:
            for module, mode in modes.items():
                module.training = mode
        if [shape[2:] for shape in shapes] != [(height // stride, width // stride) for stride in STRIDES.values()]:
            raise ValueError(f"A backbone must end in maps at strides 8, 16 and 32; for {tuple(x.shape)} got {shapes}.")
        return {stage: shape[1] for stage, shape in zip(STRIDES, shapes)}

    def forward(self, x: Tensor, last_stage: int = 4) -> list[Tensor]:
        """The maps of stages 2 to `last_stage`."""
        run = partial(self._run, last_stage=last_stage)
        return in_windows(run, x, self.window) if self.window else run(pad_to_multiple(x, self.multiple))

    def _run(self, x: Tensor, last_stage: int) -> list[Tensor]:
        model: Any = getattr(self.net, "model", None)
        if last_stage < 4 and hasattr(self.net, "out_indices") and hasattr(model, "forward_intermediates"):
            indices = list(self.net.out_indices)[-3:][: last_stage - 1]
            return model.forward_intermediates(x, indices=indices, stop_early=True, intermediates_only=True)
        return list(self.net(x))[-3:][: last_stage - 1]
