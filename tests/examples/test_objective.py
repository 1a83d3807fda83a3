import pytest
import torch

from helpers import small_model
from tchnet.losses import dot_map
from training.data import Batch
from training.objective import Objective, background_error
from training.recipe import Recipe


def test_the_background_term_spares_heads_and_presses_on_faint_density():
    density = torch.full((1, 1, 20, 20), 1e-4)
    density[..., 0, 19] = 0.5
    background_error(density.requires_grad_(), dot_map([torch.tensor([[44.0, 84.0]])], density)).backward()
    gradient = density.grad[0, 0]
    assert (gradient[8:13, 3:8] == 0).all() and 0 < gradient[0, 19] < 1 and (gradient > 30).sum() == 400 - 25 - 1


@pytest.mark.parametrize(("teacher", "taught", "sign"), [("", 0.0, 0), ("a teacher", 5.0, -1), ("a teacher", 0.0, 1)])
def test_an_ignore_region_follows_the_teacher_or_nothing(teacher, taught, sign):
    model, recipe = small_model(), Recipe(teacher=teacher, poisson_weight=1.0, background_weight=1.0)
    batch = Batch(
        torch.rand(1, 3, 64, 64), [torch.empty(0, 3)], torch.zeros(1, 1, 8, 8), torch.full((1, 1, 8, 8), taught)
    )
    Objective(model, recipe, torch.device("cpu"))(batch).backward()
    assert model.head.bias.grad.sign() == sign
