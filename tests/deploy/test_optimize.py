import pytest
import torch

import tchnet
from helpers import small_vit


def test_strips_leave_no_seam(mobile):
    images = torch.rand(1, 3, 500, 900)
    with torch.no_grad():
        torch.testing.assert_close(tchnet.optimize(mobile)(images), mobile(images), rtol=1e-3, atol=1e-6)


def test_bfloat16_keeps_a_float32_density(photo):
    model, picture = small_vit(), photo.reduce(4)
    result = tchnet.predict(tchnet.optimize(model, bfloat16=True), picture)
    assert result.density.dtype == torch.float32
    assert result.count == pytest.approx(tchnet.predict(model, picture).count, rel=0.01)


def test_torch_export_takes_any_height_and_width(mobile):
    sides = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    program = torch.export.export(mobile, (torch.rand(1, 3, 200, 264),), dynamic_shapes=(sides,)).module()
    for size in ((97, 131), (480, 640)):
        images = torch.rand(1, 3, *size)
        torch.testing.assert_close(program(images), mobile(images), rtol=1e-3, atol=1e-6)
