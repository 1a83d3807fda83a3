from copy import deepcopy

import pytest
import torch

import prune
import tchnet
from helpers import small_model, write, write_scene
from tchnet.deploy.channels import expanding_blocks
from training import pruning


def small_mobile():
    return small_model(backbone="mobilenetv3_small_050", local_se=True, head_size=20.0)


def channels(model):
    return sum(len(block.conv_pw.weight) for block in expanding_blocks(model))


def test_a_channel_that_repeats_another_goes_at_no_cost():
    model = small_mobile()
    for block in expanding_blocks(model):
        for name, value in block.state_dict().items():
            if value.ndim and name.startswith(("conv_pw.", "bn1", "conv_dw", "bn2", "se.conv_expand")):
                value[len(value) // 2 :] = value[: len(value) // 2]
    pruning.prune(narrow := deepcopy(model), torch.rand(6, 4, 3, 192, 192), 0.7)
    assert channels(narrow) < 0.8 * channels(model)
    images = torch.rand(1, 3, 128, 128)
    assert (narrow(images) - model(images)).std() < 0.01 * model(images).std()


def test_distilling_brings_a_student_closer():
    teacher, images = tchnet.optimize(small_mobile()), torch.rand(2, 3, 64, 64)
    before = prune.difference(student := small_mobile(), teacher, images)
    assert prune.distil(student, teacher, iter([images] * 20), minutes=60, lr=3e-3) == 20
    assert prune.difference(student, teacher, images) < 0.9 * before


def test_the_saved_model_has_its_usual_shapes_and_optimizes_to_fewer(tmp_path):
    (model := small_mobile()).save_pretrained(tmp_path / "start")
    arguments = [write(tmp_path / "recipe.toml", "crop = 64\nbatch_size = 2"), "--model", tmp_path / "start"]
    arguments += ["--data", write_scene(tmp_path / "data"), "--out", tmp_path / "out", "--batches", 2]
    prune.main(arguments := [*map(str, arguments), "--minutes", "0.001"])
    saved = tchnet.load_model(tmp_path / "out")
    assert channels(tchnet.optimize(saved)) < channels(saved) == channels(model)
    with pytest.raises(SystemExit, match="not empty"):
        prune.main(arguments)


def test_a_model_without_such_blocks_is_refused():
    with pytest.raises(ValueError, match="inverted residual"):
        pruning.prune(small_model(), [], 0.5)
