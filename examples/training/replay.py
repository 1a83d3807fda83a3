"""Train a head for several epochs on one pass of its frozen ViT, which is six times the head's cost."""

from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor

from .data import Batch


class Replay:
    """Keeps an epoch's labels and tokens in memory, at 0.9 MB a crop of 320 px, and stands in for `net.tokens`."""

    def __init__(self, net: Any, epoch: int) -> None:
        if not hasattr(net, "tokens") or any(parameter.requires_grad for parameter in net.model.parameters()):
            raise ValueError('epoch needs a plain ViT as the backbone, and frozen = ["net.model"].')
        self.epoch, self.compute, self.index = epoch, net.tokens, 0
        self.labels: dict[int, Batch] = {}
        self.tokens: dict[int, Tensor] = {}
        net.tokens = self

    def __call__(self, images: Tensor) -> Tensor:
        if self.index not in self.tokens:
            self.tokens[self.index] = self.compute(images).half()
        return self.tokens[self.index].float()

    def batches(self, steps: range, fresh: Iterable[Batch]) -> Iterator[Batch]:
        """Each step's batch. `fresh` is read for one epoch."""
        source = iter(fresh)
        for step in steps:
            self.index = step % self.epoch
            batch = self.labels.get(self.index) or next(source)
            self.labels[self.index] = batch._replace(images=batch.images.new_zeros(()).expand_as(batch.images))
            yield batch
