import math

import pytest
import torch

from helpers import small_model
from training.data import Batch
from training.objective import Objective, size_error
from training.recipe import Recipe


@pytest.mark.parametrize(("teacher_bias", "sign"), [(None, 0), (5.0, -1), (-20.0, 1)])
def test_an_ignore_region_follows_the_teacher_or_nothing(tmp_path, teacher_bias, sign):
    model, recipe = small_model(), Recipe(poisson_weight=1.0, background_weight=1.0)
    if teacher_bias:
        teacher, recipe.teacher = small_model(), str(tmp_path)
        teacher.head.bias.data.fill_(teacher_bias)
        teacher.save_pretrained(tmp_path)
    batch = Batch(torch.rand(1, 3, 64, 64), [torch.empty(0, 3)], torch.zeros(1, 1, 8, 8))
    Objective(model, recipe, torch.device("cpu"))(batch).backward()
    assert model.head.bias.grad.sign() == sign


def test_the_size_term_weighs_each_crop_alike_and_skips_unknown_sizes():
    sizes = torch.tensor([10.0, 10.0, 40.0]).view(3, 1, 1, 1).expand(3, 1, 8, 8)
    heads = [[[9, 9, 20], [50, 9, 20], [9, 50, torch.nan]], [[9, 9, torch.nan]], [[30, 30, 10]]]
    assert size_error(sizes, [*map(torch.Tensor, heads)]) == pytest.approx((math.log(2) + math.log(4)) / 3)
