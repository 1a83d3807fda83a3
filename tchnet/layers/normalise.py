"""The input normalisation, inside the model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Normalise(nn.Module):
    """``(x − mean) / std`` for each channel of (B,3,H,W). It adds nothing to a state dict."""

    gain: Tensor
    offset: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
            raise ValueError(f"mean and std need three values each, and std positive ones; got {mean} and {std}.")
        self.mean, self.std = list(mean), list(std)
        means, stds = (torch.tensor(values).view(1, 3, 1, 1) for values in (self.mean, self.std))
        self.register_buffer("gain", 1 / stds, persistent=False)
        self.register_buffer("offset", -means / stds, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        offset, gain = self.offset, self.gain
        if not torch.compiler.is_compiling() and images.stride(1) == 1:  # whole rows are ten times as fast as triples
            rows = (value.expand(1, 3, 1, images.shape[3]) for value in (offset, gain))
            offset, gain = (row.contiguous(memory_format=torch.channels_last) for row in rows)
        return torch.addcmul(offset, images, gain)
