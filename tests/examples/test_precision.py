import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import tchnet
from precision import exempt_from_cpu_autocast, in_half_precision


def test_half_precision_never_overflows(tmp_path):
    model = tchnet.create_model("tchnet_mobile")
    model.head.hidden[1].running_var.fill_(1e6)
    in_half_precision(model).save_pretrained(tmp_path)
    assert load_file(tmp_path / "model.safetensors")["head.weight"].dtype == torch.float16
    assert (tchnet.load_model(tmp_path).head.hidden[1].running_var == 1e6).all()
    with pytest.raises(ValueError, match="overflowed"):
        model.half().save_pretrained(tmp_path)


@pytest.mark.parametrize(("settings", "exempt"), [({"groups": 4}, True), ({"dilation": 2}, True), ({}, False)])
def test_only_depthwise_and_dilated_convolutions_escape_autocast(settings, exempt):
    conv, x = nn.Conv2d(4, 4, 3, **settings), torch.rand(1, 4, 9, 9)
    exact = conv(x)
    exempt_from_cpu_autocast(conv)
    with torch.autocast("cpu"):
        assert torch.equal(conv(x).float(), exact) == exempt
        assert conv(x.bfloat16()).dtype == torch.bfloat16
