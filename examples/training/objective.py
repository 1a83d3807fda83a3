"""The model together with everything that only training needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.v2.functional import to_dtype

import tchnet
from tchnet import losses
from tchnet.deploy import has_bfloat16
from tchnet.layers.basic import FILL, STRIDE, cut_squares
from tchnet.models import CrowdCounter

from .data import Batch
from .recipe import Recipe

_LOSSES: dict[str, Any] = {"dm_count": losses.DMCountLoss, "cctrans": losses.CCTransLoss, "count": losses.CountLoss}


class Objective(nn.Module):
    """Maps a batch to its loss. This is the module that DDP wraps, so every step, PMLP's too, goes through it."""

    def __init__(self, model: CrowdCounter, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.loss, self.poisson = _LOSSES[recipe.loss](**recipe.loss_args), losses.PoissonLoss()
        self.background = losses.BackgroundLoss()
        if recipe.pmlp != "off":
            self.pmlp = losses.PMLP(model.stage_channels, weight=recipe.pmlp_weight)
        self.teachers: list[Any] = []  # a list keeps the teacher out of the parameters and the checkpoints
        self.adapters = nn.ModuleList()  # from each stage's features to the teacher's
        if recipe.teacher:
            self.teachers.append(tchnet.optimize(tchnet.load_model(recipe.teacher).to(device)))
            pairs = zip(model.stage_channels, self.teachers[0].stage_channels)
            if recipe.teacher_feature_weight:
                self.adapters.extend(nn.Conv2d(own, taught, 1) for own, taught in pairs)
        if device.type == "cpu" and recipe.precision != "no" and has_bfloat16(device):
            _avoid_slow_bfloat16(model)
        self.run: Callable[..., Any] = (
            torch.compile(self._run, dynamic=False, mode=recipe.compile) if recipe.compile else self._run
        )

    def forward(self, batch: Batch, stage: int | None = None) -> Tensor:
        """The loss of the whole network, or of one PMLP stage."""
        recipe, device = self.recipe, self.model.head.weight.device
        images, labelled = (x.to(device, non_blocking=x.is_pinned()) for x in (batch.images, batch.labelled))
        images = to_dtype(images.contiguous(memory_format=torch.channels_last), scale=True)
        if recipe.loss == "count":
            return self.loss(self._whole_pictures(images), batch.heads)
        points = [heads[:, :2] for heads in batch.heads]
        if stage is not None:
            return self.pmlp(stage, self.model(images, stage=stage), points)
        features, (density, *sizes), taught, loss = self.run(images)
        dots = losses.dot_map(points, density)
        if recipe.balance:  # it scales the gradient, and so serves every term
            weight = (1 + (taught if recipe.teacher else dots).sum((1, 2, 3), True) / recipe.balance).rsqrt()
            density = density.detach().lerp(density, weight)
        loss = loss + self.loss(density * labelled, points)
        known, people = density if recipe.teacher else density * labelled, dots + taught * (1 - labelled)
        if recipe.teacher:
            loss = loss + recipe.teacher_map_weight * self.poisson(density, taught)
        loss = loss + recipe.poisson_weight * self.poisson(known, people)
        loss = loss + recipe.background_weight * self.background(known, people)
        if sizes:
            loss = loss + recipe.size_weight * size_error(sizes[0], batch.heads)
        if recipe.pmlp == "summed":
            loss = loss + sum(self.pmlp(stage, level, points) for stage, level in zip(self.pmlp.stages, features))
        return loss

    def _run(self, images: Tensor) -> tuple[list[Tensor], list[Tensor], Tensor, Tensor]:
        """The networks' part of a step, whose shapes are fixed.

        Returns the features, the maps, the teacher's density, and the loss for its features and head sizes.
        """
        recipe, (features, maps) = self.recipe, _features_and_maps(self.model, images)
        taught = loss = images.new_zeros(())
        for teacher in self.teachers:
            targets, (taught, *sizes) = _features_and_maps(teacher, images)
            for adapter, level, target in zip(self.adapters, features, targets):
                target = F.batch_norm(target.float(), None, None, training=True)  # or a few large channels dominate
                loss = loss + recipe.teacher_feature_weight * F.mse_loss(adapter(level).float(), target) / 3
            for own, target in zip(maps[1:], sizes):
                errors = ((own / target).log().abs() * taught).sum((1, 2, 3)) / (1 + taught.sum((1, 2, 3)))
                loss = loss + recipe.teacher_map_weight * recipe.size_weight * errors.mean()
        return features, maps, taught, loss

    def _whole_pictures(self, images: Tensor) -> Tensor:
        """Each picture's density; in tiles, for a model that is run in tiles."""
        if not (tile := self.model.tile_size or self.model.max_tile):
            return self.model(images)
        tiles = cut_squares(images, tile, FILL).flatten(0, 2)
        return self.model(tiles).reshape(len(images), 1, -1, tile // STRIDE)


def _features_and_maps(model: CrowdCounter, images: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    features = model.forward_features(images)
    return features, model.forward_heads(features, images.shape[2:], *filter(None, (model.head, model.size_head)))


def size_error(sizes: Tensor, heads: list[Tensor]) -> Tensor:
    """The mean error of the logarithm of head size, at random places on each head whose size is known."""
    marks, owner = torch.cat(heads), torch.repeat_interleave(torch.tensor([*map(len, heads)]))
    known = (~marks[:, 2].isnan()).nonzero()[:, 0].repeat(4)
    marks, owner = marks[known], owner[known]
    places = marks[:, :2] + (torch.rand(len(marks), 2) - 0.5) * (marks[:, 2:] / 2 + STRIDE)
    side = sizes.shape[-1]
    x, y = (places // STRIDE).long().clamp(0, side - 1).T
    parts = (owner * side + y) * side + x, marks[:, 2].clamp_min(1), 1 / torch.bincount(owner)[owner]
    cells, true, share = (part.to(sizes.device, non_blocking=sizes.is_cuda) for part in parts)
    return ((sizes.flatten().index_select(0, cells) / true).log().abs() * share).sum() / len(sizes)


def _avoid_slow_bfloat16(model: nn.Module) -> None:
    """A CPU's bfloat16 gradients are slow for fused attention and depthwise convolutions, and can be NaN if dilated."""
    module: Any
    for module in model.modules():
        if hasattr(module, "fused_attn"):
            module.fused_attn = False
        if isinstance(module, nn.Conv2d) and max(module.groups, *module.dilation) > 1 and module.weight.requires_grad:
            module.forward = partial(_in_float32, module.forward)  # type: ignore[method-assign]


def _in_float32(forward: Any, x: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return forward(x.float()).to(x.dtype)
