"""A GPU gives the CPU's answers."""

import pytest
import torch

import tchnet
from helpers import SAMPLE
from tchnet import cli, losses

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("name", ["tchnet_mobile", "tchnet_tiny"])
def test_counts(name, photo, capsys):
    model = tchnet.load_model(name)
    expected = tchnet.predict(model, photo).count
    model = model.cuda()
    for variant in (model, tchnet.optimize(model)):
        assert tchnet.predict(variant, photo).count == pytest.approx(expected, rel=0.02)
    assert cli.main(["count", str(SAMPLE), "--model", name]) == 0
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(expected, abs=0.2, rel=0.01)


@pytest.mark.parametrize("cls", [losses.DMCountLoss, losses.CCTransLoss])
@pytest.mark.parametrize("points_device", ["cpu", "cuda"])
def test_losses_under_autocast(cls, points_device):
    density, points = torch.rand(3, 1, 32, 40, requires_grad=True), [torch.rand(n, 2) * 256 for n in (300, 0, 1)]
    (expected,) = torch.autograd.grad(cls()(density, points), density)
    with torch.autocast("cuda", torch.bfloat16):
        loss = cls()(density.cuda(), [p.to(points_device) for p in points])
    torch.testing.assert_close(torch.autograd.grad(loss, density)[0], expected, rtol=1e-3, atol=1e-3)


def test_the_loss_never_waits_for_the_gpu():
    density, points = torch.rand(2, 1, 32, 32, device="cuda", requires_grad=True), [torch.rand(99, 2) * 256] * 2
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses.DMCountLoss()(density, points).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert density.grad.isfinite().all()
