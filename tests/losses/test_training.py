"""The losses with real models."""

import pytest
import torch

import tchnet
from helpers import SMALL_CMT, SMALL_TWINS
from tchnet import losses


def step(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    return loss.item()


@pytest.mark.parametrize("stage", [2, 3, 4])
def test_a_pmlp_step_changes_no_later_stage(stage):
    model = tchnet.TCHNet(backbone="cmt_tiny", backbone_args=SMALL_CMT, branch_width=8)
    pmlp, images, points = (
        losses.PMLP(model.stage_channels),
        torch.rand(2, 3, 64, 96),
        [torch.rand(9, 2) * 64, torch.empty(0, 2)],
    )
    optimizer = torch.optim.AdamW([*model.parameters(), *pmlp.parameters()])
    step(optimizer, losses.DMCountLoss()(model(images), points))  # so that every weight has momentum
    before = {key: value.clone() for key, value in model.state_dict().items()}
    step(optimizer, pmlp(stage, model(images, stage=stage), points))
    changed = {key for key, value in model.state_dict().items() if not torch.equal(value, before[key])}
    reached = {".".join(key.split(".")[3:5]) if ".stages." in key else key.split(".")[3] for key in changed}
    assert reached == {"stem", *(f"stages.{i}" for i in range(stage))}


def test_pmlp_is_weighted_cross_entropy_of_occupied_cells():
    pmlp = losses.PMLP([1, 1, 1], weight=0.5)
    torch.nn.init.zeros_(pmlp.heads["3"].weight)
    torch.nn.init.constant_(pmlp.heads["3"].bias, 1.0)
    points, p = [torch.tensor([[1.0, 1], [15, 15], [99, 0]])], torch.tensor(1.0).sigmoid()
    assert pmlp(3, torch.rand(1, 1, 1, 4), points).item() == pytest.approx(-0.5 * (p.log() + 3 * (1 - p).log()) / 4)


def test_tchnet_base_runs_pmlp_and_the_full_loss(crowd_crops):
    (images, points), model = crowd_crops, tchnet.create_model("tchnet_base")
    pmlp = losses.PMLP(model.stage_channels)
    optimizer = torch.optim.AdamW([*model.parameters(), *pmlp.parameters()], 1e-5)
    for stage in pmlp.stages:
        assert 0 < step(optimizer, pmlp(stage, model(images, stage=stage), points)) < 1
    losses.DMCountLoss()(model(images), points).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def fit(name, backbone_args, loss, crops, steps, lr):
    (images, points), model = (
        crops,
        tchnet.create_model(name, tile_size=96, backbone_args=backbone_args | {"drop_path_rate": 0.0}),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    history = []
    for _ in range(steps):
        history.append(step(optimizer, loss(model(images), points)))
        schedule.step()
    return history, model(images).detach()


def test_tchnet_tiny_fits_a_few_crops(crowd_crops):
    history, density = fit("tchnet_tiny", SMALL_CMT, losses.DMCountLoss(), crowd_crops, 110, 3e-3)
    target = losses.dot_map(crowd_crops[1], density)
    assert (density - target).sum((1, 2, 3)).abs().sum() < 0.1 * target.sum()
    assert history[-1] < 0.5 * history[0]


@pytest.mark.parametrize("loss", [losses.CCTransLoss(), losses.CountLoss(smooth=True)], ids=["full", "weak"])
def test_cctrans_loss_falls(crowd_crops, loss):
    history, _ = fit("cctrans_small", SMALL_TWINS, loss, crowd_crops, 14, 3e-3)
    assert history[-1] < 0.7 * history[0]
