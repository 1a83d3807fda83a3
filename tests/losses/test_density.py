import math
from statistics import NormalDist

import pytest
import torch
from safetensors.torch import load_file

from benchmark import dense_ot
from tchnet import losses

ALL = [losses.CountLoss, losses.OTLoss, losses.TVLoss, losses.DMCountLoss, losses.CCTransLoss]


def gradient(loss, density, points):
    density = density.clone().requires_grad_()
    return torch.autograd.grad(loss(density, points), density)[0]


def assert_relatively_close(actual, expected, tolerance=1e-4):
    for a, b in zip(actual, expected, strict=True):
        assert (a - b).abs().max() <= tolerance * b.abs().max()


def random_case(seed):
    """A map of any shape, with crops of 0, 1, 2 and many heads: on corners, on each other and outside."""
    torch.manual_seed(seed)
    height, width = torch.randint(1, 45, (2,)).tolist()
    size = torch.tensor([width, height]) * 8.0
    many = torch.rand(int(torch.randint(4, 300, ())), 2) * size * 1.2 - size * 0.1
    points = [torch.empty(0, 2), torch.zeros(1, 2), (size - 0.01).repeat(2, 1), many, torch.rand(1, 2).repeat(5, 1)]
    counts = torch.tensor([((p >= 0) & (p < size)).all(1).sum() for p in points]).float()
    return torch.rand(5, 1, height, width), points, counts


def test_matches_the_authors_values_and_gradients(shared):
    oracle = load_file(shared / "oracles/dm_count.safetensors")
    density, points = oracle["density"], [oracle[f"points_{i}"] for i in range(5)]
    assert losses.CountLoss()(density, points) == pytest.approx(oracle["count_loss"].item(), rel=1e-4)
    assert losses.TVLoss()(density, points) == pytest.approx(oracle["tv_loss"].item(), rel=1e-4)
    assert_relatively_close(gradient(losses.OTLoss(), density, points), oracle["ot_grad"])
    assert_relatively_close(gradient(losses.DMCountLoss(), density, points), oracle["total_grad"])


@pytest.mark.parametrize("side", [5, 17, 44])
def test_ot_equals_the_dense_algorithm(side):
    density, points = torch.rand(4, 1, side, side), [torch.rand(n, 2) * side * 8 for n in (side**2, 0, 70, 33)]
    assert_relatively_close(
        gradient(losses.OTLoss(), density, points), gradient(dense_ot, density, points), 1e-2 if side < 20 else 1e-3
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_crops_loss_is_finite_and_ignores_its_batch(seed):
    density, points, _ = random_case(seed)
    for cls in ALL:
        for scale in (0.0, 1e-30, 1.0, 1e4):
            assert (
                cls()(density * scale, points).isfinite() and gradient(cls(), density * scale, points).isfinite().all()
            )
    alone = torch.cat([gradient(losses.OTLoss(), z[None], [p]) for z, p in zip(density, points)])
    torch.testing.assert_close(gradient(losses.OTLoss(), density, points), alone, rtol=1e-3, atol=1e-4)
    mirrored = gradient(losses.OTLoss(), density.transpose(2, 3), [p.flip(1) for p in points]).transpose(2, 3)
    torch.testing.assert_close(mirrored, alone, rtol=1e-3, atol=1e-3 * float(alone.abs().max()) + 1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_targets_sum_to_the_heads_inside(seed):
    density, points, counts = random_case(seed)
    for make in (losses.dot_map, losses.gaussian_map):
        target = make(points, density)
        assert target.shape == density.shape and (target >= 0).all()
        torch.testing.assert_close(target.sum((1, 2, 3)), counts, rtol=1e-5, atol=1e-5)


def test_gaussians_follow_the_distance_to_the_neighbours():
    heads = torch.tensor([[200.0, 200], [240, 200], [200, 240], [160, 200]])
    profile = losses.gaussian_map([heads], torch.empty(1, 1, 50, 50))[0, 0].sum(0) / 4
    variance = (profile * (torch.arange(50) * 8 + 4 - 200) ** 2).sum()
    sigmas = 0.3 * torch.cdist(heads, heads).sum(1) / 3
    assert variance == pytest.approx(float((sigmas**2).mean() + 800 + 64 / 12), rel=0.01)


@pytest.mark.parametrize("cls", ALL)
def test_a_batch_of_nobody_and_autocast(cls):
    density, points, _ = random_case(1)
    assert gradient(cls(), density, [torch.empty(0, 2)] * 5).isfinite().all()
    with torch.autocast("cpu"):
        assert torch.equal(cls()(density, points), torch.autocast("cpu", enabled=False)(cls())(density, points))
    with pytest.raises(ValueError):
        cls()(density, points[:4])


def test_ot_falls_as_mass_nears_the_head():
    values = []
    for column in (7, 6, 5, 4):
        density = torch.zeros(1, 1, 8, 12)
        density[..., 2, column] = 1
        values.append(float(losses.OTLoss()(density, [torch.tensor([[36.0, 20.0]])])))
    assert values == sorted(values, reverse=True) and values[-1] == pytest.approx(0, abs=0.1)


def test_reductions_and_weak_supervision():
    density, points, counts = random_case(2)
    assert losses.OTLoss(reduction="mean")(density, points) == pytest.approx(
        float(losses.OTLoss()(density, points)) / 5
    )
    smooth = losses.CountLoss(smooth=True)
    assert smooth(density, counts) == smooth(density, points) == smooth(density, counts.tolist())
    assert smooth(torch.ones(1, 1, 1, 1), torch.tensor([1.5])) == 0.125


def test_cctrans_loss_by_hand():
    """One head at (4,4) on a map of two cells, whose centres are 0 and 8 px from it."""
    density, points = torch.tensor([[[[0.5, 1.5]]]]), [torch.tensor([[4.0, 4.0]])]
    cdf = NormalDist(4, 15).cdf
    near = (cdf(8) - cdf(0)) / (cdf(16) - cdf(0))
    errors = torch.tensor([0.5 - near, 1.5 - (1 - near)])
    assert losses.CCTransLoss(ot_weight=0)(density, points) == pytest.approx(1 + float(errors.square().sum()))
    # All mass goes to the one head, so OT is 64·z₁/(z₀+z₁); the entropy adds 10·log(p) to each cell's potential.
    potential = torch.tensor([10 * math.log(0.25), 64 + 10 * math.log(0.75)])
    ot = (potential - potential @ torch.tensor([0.25, 0.75])) / 2
    torch.testing.assert_close(gradient(losses.CCTransLoss(), density, points).flatten(), 1 + 0.01 * ot + 2 * errors)


@pytest.mark.parametrize("seed", range(5))
def test_poisson_loss_is_least_at_the_truth(seed):
    density, points, counts = random_case(seed)
    loss, true = losses.PoissonLoss(), losses.dot_map(points, density)
    assert loss(true, points) == pytest.approx(0, abs=1e-4) and loss(density, points) > 0
    assert loss(2 * true, points) == pytest.approx(float(counts.mean()) * (1 - math.log(2)), rel=1e-4)


def test_the_background_term_spares_heads_and_presses_on_faint_density():
    density = torch.full((1, 1, 20, 20), 1e-4)
    density[..., 0, 19] = 0.5
    losses.BackgroundLoss()(density.requires_grad_(), [torch.tensor([[44.0, 84.0]])]).backward()
    gradient = density.grad[0, 0]
    assert (gradient[8:13, 3:8] == 0).all() and 0 < gradient[0, 19] < 1 and (gradient > 30).sum() == 400 - 25 - 1
