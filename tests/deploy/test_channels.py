from copy import deepcopy

import pytest
import timm
import torch

import tchnet
from helpers import scramble_norms
from tchnet.deploy.channels import drop_unread_channels, expanding_blocks, keep_channels, widen


def widths(model):
    return [len(block.conv_pw.weight) for block in expanding_blocks(model)]


@pytest.fixture
def narrow_and_whole():
    whole = scramble_norms(tchnet.create_model("tchnet_mobile"))
    narrow = deepcopy(whole)
    for block in expanding_blocks(narrow):
        keep_channels(block, torch.randperm(len(block.conv_pw.weight))[:24])
    widen(narrow, whole)
    return narrow, whole


def test_zeros_stand_for_the_missing_channels_until_optimize_drops_them(narrow_and_whole):
    narrow, whole = narrow_and_whole
    fast, images = tchnet.optimize(whole), torch.rand(1, 3, 70, 130)
    assert widths(fast) == [24] * 14 and min(widths(whole)) == 64
    for model in (whole, fast):
        torch.testing.assert_close(model(images), narrow(images), rtol=1e-3, atol=1e-6)


def test_training_leaves_the_missing_channels_at_zero(narrow_and_whole):
    _, whole = narrow_and_whole
    optimizer = torch.optim.AdamW(whole.train().parameters(), 0.01)
    for _ in range(2):
        whole(torch.rand(2, 3, 64, 64)).sum().backward()
        optimizer.step()
    assert widths(tchnet.optimize(whole)) == [24] * 14


def test_a_channel_that_only_the_gate_reads_stays(narrow_and_whole):
    _, whole = narrow_and_whole
    expanding_blocks(whole)[-1].se.conv_reduce.weight.data[0, 100] = 1
    assert widths(tchnet.optimize(whole))[-1] == 25


@pytest.mark.parametrize("name", ["mixnet_s", "efficientnet_b0_g16_evos", "efficientnet_blur_b0", "mobilenetv2_050"])
def test_other_blocks_keep_their_outputs(name):
    model, images = scramble_norms(timm.create_model(name)), torch.rand(1, 3, 64, 64)
    for key, weight in model.state_dict().items():
        if ("conv_pwl" in key or "conv_reduce" in key) and weight.ndim == 4:
            weight[:, ::2] = 0
    before = model(images)
    drop_unread_channels(model)
    torch.testing.assert_close(model(images), before)
