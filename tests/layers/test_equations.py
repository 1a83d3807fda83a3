import pytest
import torch
import torch.nn.functional as F

from helpers import scramble_norms
from tchnet import MDC, MFAM, MSRM, PFA
from tchnet.layers.cmt import resize_position_bias


def up(x, factor=2):
    return F.interpolate(x, scale_factor=factor, mode="bilinear")


def unit(block, x, kernel, dilation=1):
    conv, norm, _ = block
    assert conv.weight.shape[2:] == (kernel, kernel)
    x = F.conv2d(x, conv.weight, padding="same", dilation=dilation)
    x = (x - norm.running_mean[:, None, None]) / (norm.running_var[:, None, None] + 1e-5).sqrt()
    return (x * norm.weight[:, None, None] + norm.bias[:, None, None]).clamp_min(0)


@pytest.fixture
def pyramid():
    return [torch.randn(2, 4 << i, 12 >> i, 20 >> i) for i in range(3)]


def test_mfam_is_equations_10_and_11(pyramid):
    mfam, (s2, s3, s4) = MFAM([4, 8, 16]), pyramid
    w2, b2, w3, b3 = mfam.parameters()
    merged3 = F.conv2d(up(s4), w3, b3, padding=1) + s3
    torch.testing.assert_close(mfam(pyramid), F.conv2d(up(merged3), w2, b2, padding=1) + s2)


def test_pfa_sums_the_upsampled_levels(pyramid):
    pfa = scramble_norms(PFA([4, 8, 16], width=6))
    expected = sum(unit(conv, up(x, 2**i), 3) for i, (conv, x) in enumerate(zip(pfa.convs, pyramid)))
    torch.testing.assert_close(pfa(pyramid), expected)


@pytest.mark.parametrize(("cls", "shortcut"), [(MSRM, 3), (MDC, 1)])
def test_columns_are_equations_12_to_14(cls, shortcut):
    module, x = scramble_norms(cls(5, width=4)), torch.randn(2, 5, 9, 11)
    columns = [unit(b, unit(a, x, k), 3, d) for (a, b), k, d in zip(module.columns, (1, 3, 5), (1, 2, 3))]
    torch.testing.assert_close(module(x), torch.cat(columns, 1) + unit(module.shortcut, x, shortcut))


@pytest.mark.parametrize(("branches", "channels"), [([1], 4), ([4], 12), ([2, 4], 4), ([1, 3, 4], 8)])
def test_branches_can_be_left_out(branches, channels):
    module = MSRM(5, width=4, branches=branches)
    assert module(torch.randn(2, 5, 6, 6)).shape == (2, channels, 6, 6)
    assert (module.shortcut is not None) == (4 in branches)


@pytest.mark.parametrize("arguments", [{"branches": []}, {"branches": [0]}, {"kernels": [1, 2, 3]}, {"kernels": [1]}])
def test_impossible_columns_are_refused(arguments):
    with pytest.raises(ValueError):
        MSRM(5, **arguments)


def test_position_bias_is_resized_over_both_grids():
    queries, keys = torch.randn(1, 1, 4, 8), torch.randn(1, 1, 2, 4)
    table = queries.view(1, -1, 1) + keys.view(1, 1, -1)
    expected = up(queries, (3, 2)).view(1, -1, 1) + up(keys, (3, 2)).view(1, 1, -1)
    torch.testing.assert_close(resize_position_bias(table, (4, 8), (12, 16), 2), expected)
