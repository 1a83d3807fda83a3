"""The bundled weights themselves."""

import pytest
import torch
from huggingface_hub import ModelCard, try_to_load_from_cache
from PIL import Image

import tchnet
from tchnet.models.folder import read_config
from tchnet.models.hub import BUNDLED, WEIGHTS

STORED = {"tchnet_mobile": 9.23, "tchnet_tiny": 9.41, "tchnet_dino": 9.55}  # their counts of docs/sample.jpg


def load(name):
    origin = read_config(BUNDLED / name).get("backbone_weights")
    if origin and not isinstance(try_to_load_from_cache(origin["repo"], WEIGHTS, revision=origin["revision"]), str):
        pytest.skip(f"needs the backbone, which `tchnet count docs/sample.jpg --model {name}` downloads")
    return tchnet.load_model(name, local_files_only=True)


@pytest.mark.parametrize("name", STORED)
def test_the_sample_and_blank_frames(name, photo):
    model = tchnet.optimize(load(name))
    assert tchnet.predict(model, photo).count == pytest.approx(STORED[name], abs=0.05)
    for colour in ("black", "white", "green"):
        assert tchnet.predict(model, Image.new("RGB", (320, 240), colour)).count < 0.5


@pytest.mark.parametrize("name", STORED)
def test_cards_have_what_the_hub_searches(name):
    data = ModelCard.load(BUNDLED / name / "README.md").data
    assert data.license and data.pipeline_tag and data.datasets and data.eval_results


def test_dino_says_what_it_lacks_offline(tmp_path):
    with pytest.raises(FileNotFoundError, match="downloads its backbone"):
        tchnet.load_model("tchnet_dino", cache_dir=tmp_path, local_files_only=True)


def test_a_saved_dino_needs_no_network(tmp_path):
    (model := load("tchnet_dino")).save_pretrained(tmp_path / "whole")
    saved, images = (
        tchnet.load_model(tmp_path / "whole", cache_dir=tmp_path, local_files_only=True),
        torch.rand(1, 3, 50, 70),
    )
    assert torch.equal(saved(images), model(images))
