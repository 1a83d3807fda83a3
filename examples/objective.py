"""The model together with everything that only training needs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import tchnet
from recipe import Recipe
from tchnet import losses
from tchnet.layers.basic import cut_squares
from tchnet.models import CrowdCounter
from tchnet.tiling import FILL

_LOSSES: dict[str, Any] = {"dm_count": losses.DMCountLoss, "cctrans": losses.CCTransLoss, "count": losses.CountLoss}


class Objective(nn.Module):
    """Maps a batch to its loss. This is the module that DDP wraps, so every step, PMLP's too, goes through it."""

    def __init__(self, model: CrowdCounter, recipe: Recipe, device: torch.device) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.loss = _LOSSES[recipe.loss](**recipe.loss_args)
        if recipe.pmlp != "off":
            self.pmlp = losses.PMLP(model.stage_channels, weight=recipe.pmlp_weight)
        self.teachers: list[Any] = []  # a list keeps the teacher out of the parameters and the checkpoints
        if recipe.teacher:
            self.teachers.append(tchnet.optimize(tchnet.load_model(recipe.teacher)).to(device))
            pairs = zip(model.stage_channels, self.teachers[0].stage_channels)
            self.adapters = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in pairs if recipe.teacher_feature_weight)
        self.run: Callable[..., Any] = (
            torch.compile(self._run, dynamic=False, mode=recipe.compile) if recipe.compile else self._run
        )

    def forward(self, images: Tensor, clean: Tensor, targets: list[Tensor], stage: int | None = None) -> Tensor:
        """The loss of the whole network, or of one PMLP stage. The teacher sees `clean`, the batch without defects."""
        recipe = self.recipe
        if stage is not None:
            return self.pmlp(stage, self.model(images, stage=stage), targets)
        if recipe.loss == "count":
            return self.loss(self._whole_pictures(images), targets)
        heads = torch.tensor([len(points) for points in targets]).to(images.device, non_blocking=images.is_cuda)
        features, density, loss = self.run(images, clean, heads)
        loss = loss + self.loss(density, targets)
        if recipe.pmlp == "summed":
            loss = loss + sum(self.pmlp(stage, level, targets) for stage, level in zip(self.pmlp.stages, features))
        if recipe.empty_weight or recipe.missed_weight:
            dots = losses.dot_map(targets, density)
            loss = loss + recipe.empty_weight * haze(density, dots, recipe.empty_heads)
            loss = loss + recipe.missed_weight * shortfall(density, dots)
        return loss

    def _run(self, images: Tensor, clean: Tensor, heads: Tensor) -> tuple[list[Tensor], Tensor, Tensor]:
        """The networks' part of a step, whose shapes are fixed: the features, the density and the teacher's loss."""
        features = self.model.forward_features(images)
        density = self.model.forward_head(features, images.shape[2:])
        loss = density.new_zeros(())
        for teacher in self.teachers:
            with torch.no_grad():
                lessons = teacher.forward_features(clean)
                answer = teacher.forward_head(lessons, clean.shape[2:])
            close = (answer.sum((1, 2, 3)) - heads).abs() <= self.recipe.teacher_tolerance * heads.clamp_min(1)
            taught = close & (heads >= self.recipe.teacher_least_heads)
            answer = torch.where(taught.view(-1, 1, 1, 1), answer, density)
            loss = loss + self.recipe.teacher_density_weight * region_error(density, answer, (1, 2, 4, 8))
            for adapter, level, lesson in zip(self.adapters, features, lessons):
                lesson = F.batch_norm(lesson.float(), None, None, training=True)  # or a few large channels dominate
                loss = loss + self.recipe.teacher_feature_weight * F.mse_loss(adapter(level).float(), lesson) / 3
        return features, density, loss

    def _whole_pictures(self, images: Tensor) -> Tensor:
        """Each picture's density; in tiles, for a model that is run in tiles."""
        if not (tile := self.model.tile_size):
            return self.model(images)
        tiles = cut_squares(images, tile, FILL).flatten(0, 2)
        return self.model(tiles).reshape(len(images), 1, -1, tile // 8)


def _square_sums(cells: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(cells, side, ceil_mode=True, divisor_override=1)


def region_error(density: Tensor, target: Tensor, sides: Sequence[int]) -> Tensor:
    """The absolute count errors of squares so many cells wide, summed over a map and averaged over sides and batch."""
    errors = density - target
    return torch.stack([_square_sums(errors, side).abs().sum() for side in sides]).mean() / len(density)


def haze(density: Tensor, dots: Tensor, most_heads: int = 0) -> Tensor:
    """The logarithm of the count where nobody is: over 24 px from any head, in crops with up to `most_heads`.

    A count's own gradient fades near zero and leaves a haze.
    """
    stray = (density * (F.max_pool2d(dots, 7, 1, 3) == 0)).sum((1, 2, 3))
    return (torch.log1p(stray / 0.02) * (dots.sum((1, 2, 3)) < most_heads + 0.5)).mean()


def shortfall(density: Tensor, dots: Tensor) -> Tensor:
    """For each head, the logarithm of how far its 64 px square is below a quarter of the true count.

    A crowd that the model takes for gravel has a density so near zero that no other term has a gradient there.
    """
    found, true = _square_sums(density, 8), _square_sums(dots, 8)
    return (true * ((true / 4 + 1e-20).log() - (found + 1e-20).log()).relu()).sum() / len(density)
