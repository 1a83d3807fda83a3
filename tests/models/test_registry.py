"""One suite over every counting model."""

import math

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

import tchnet
from helpers import scramble_norms

COUNTERS = [name for name in tchnet.list_models() if not name.startswith("cmt_")]


@pytest.fixture(scope="module", params=COUNTERS)
def model(request):
    torch.manual_seed(0)
    return scramble_norms(tchnet.create_model(request.param)).requires_grad_(False)


def test_the_registry_is_complete():
    assert len(COUNTERS) == 9 and len(tchnet.list_models("cmt_*")) == 4
    assert tchnet.list_models(pretrained=True) == ["tchnet_dino", "tchnet_mobile", "tchnet_tiny"]


@pytest.mark.parametrize(("height", "width"), [(1, 1), (31, 33), (9, 200), (72, 64)])
def test_any_size(model, height, width):
    density = model(torch.rand(2, 3, height, width))
    assert density.shape == (2, 1, math.ceil(height / 8), math.ceil(width / 8))
    assert density.isfinite().all() and (density >= 0).all()


def test_saves_and_reloads_strictly(model, tmp_path):
    images = torch.rand(1, 3, 40, 72)
    model.save_pretrained(tmp_path)
    loaders = (lambda: type(model).from_pretrained(tmp_path), lambda: timm.create_model(f"local-dir:{tmp_path}", True))
    for load in loaders:
        loaded = load().requires_grad_(False)
        assert not loaded.training and torch.equal(loaded(images), model(images))
    weights = load_file(tmp_path / "model.safetensors")
    save_file({"head.bias": weights["head.bias"]}, tmp_path / "model.safetensors")
    with pytest.raises(RuntimeError, match=r"(?s)Missing.*head\.weight"):
        loaders[0]()


def test_optimize_keeps_the_density(model):
    images, before = torch.rand(2, 3, 70, 100), {key: value.clone() for key, value in model.state_dict().items()}
    torch.testing.assert_close(tchnet.optimize(model)(images), model(images), rtol=1e-3, atol=1e-6)
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())


@pytest.mark.parametrize("name", ["tchnet_mobile", "tchnet_tiny", "cctrans_small", "cmt_tiny"])
def test_timms_device_and_dtype(name):
    model = timm.create_model(name, device="meta", dtype=torch.bfloat16)
    assert {(p.device.type, p.dtype) for p in model.parameters()} == {("meta", torch.bfloat16)}
