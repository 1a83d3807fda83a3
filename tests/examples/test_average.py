import pytest
import torch

import tchnet
from average import average


def test_weights_and_statistics_are_averaged(tmp_path, mobile):
    other = tchnet.load_model("tchnet_mobile")
    other.head.bias.data += 2
    other.head.hidden[1].running_mean += 4
    other.save_pretrained(tmp_path)
    mean = average(["tchnet_mobile", str(tmp_path)])
    assert torch.equal(mean.head.weight, mobile.head.weight)
    torch.testing.assert_close(mean.head.bias, mobile.head.bias + 1)
    torch.testing.assert_close(mean.head.hidden[1].running_mean, mobile.head.hidden[1].running_mean + 2)


def test_other_architectures_are_refused():
    with pytest.raises(ValueError, match="one architecture"):
        average(["tchnet_mobile", "tchnet_tiny"])
