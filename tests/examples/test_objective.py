import pytest
import torch
import torch.nn.functional as F

import tchnet
from objective import Objective, haze, shortfall
from recipe import Recipe
from tchnet import losses


@pytest.fixture(params=range(3))
def dots(request):
    heads = torch.rand(60, 2, generator=torch.Generator().manual_seed(request.param)) * 150
    return losses.dot_map([heads, heads[:0]], torch.empty(2, 1, 19, 19))


@pytest.mark.parametrize("logit", [-8.0, -30.0])
def test_a_missed_crowd_keeps_its_gradient_however_sure_the_model_is(dots, logit):
    logits = torch.full_like(dots, logit, requires_grad=True)
    shortfall(F.softplus(logits), dots).backward()
    assert logits.grad.sum((1, 2, 3)).tolist() == pytest.approx([-60 / len(dots), 0], rel=1e-3)


def test_shortfall_leaves_a_rough_count_alone(dots):
    assert shortfall(dots * 0.3, dots) == shortfall(dots + 1, dots) == 0
    assert 0 < shortfall(dots * 0.2, dots) < shortfall(dots * 0, dots) < torch.inf


def test_haze_looks_only_at_empty_crops(dots):
    density = torch.full_like(dots, 1e-3, requires_grad=True)
    haze(density, dots).backward()
    assert (density.grad[0] == 0).all() and (density.grad[1] > 0).all()


def test_haze_spares_the_heads_of_a_sparse_crop():
    density = torch.full((2, 1, 20, 20), 1e-3, requires_grad=True)
    dots = losses.dot_map([torch.tensor([[44.0, 84.0]]), torch.full((2, 2), 44.0)], density)
    haze(density, dots, most_heads=1).backward()
    sparse, crowded = density.grad[:, 0]
    assert (sparse[7:14, 2:9] == 0).all() and (sparse > 0).sum() == 20 * 20 - 7 * 7 and (crowded == 0).all()


def test_the_teacher_has_no_say_in_sparse_crops_or_where_it_miscounts():
    model, images = tchnet.create_model("tchnet_mobile").eval(), torch.rand(2, 3, 64, 64)
    targets = [torch.rand(2, 2) * 64, torch.rand(6, 2) * 64]

    def loss(**settings):
        return Objective(model, Recipe(**settings), torch.device("cpu"))(images, images, targets).item()

    everywhere, crowds, nowhere = (loss(teacher="tchnet_mobile", teacher_least_heads=least) for least in (0, 6, 7))
    assert everywhere > crowds > nowhere == pytest.approx(loss())
    assert loss(teacher="tchnet_mobile", teacher_tolerance=0.2) == pytest.approx(nowhere)  # it sees nobody in noise
