import numpy as np
import pytest
import torch

from tchnet import metrics


def test_count_errors():
    predicted, true = [12, 3, 16], torch.tensor([10, 0, 20])
    assert metrics.mae(predicted, true) == 3 and metrics.rmse(predicted, true) == pytest.approx((29 / 3) ** 0.5)
    assert metrics.nae(predicted, true) == pytest.approx(0.2)
    with pytest.raises(ValueError):
        metrics.mae([1], [1, 2])


def test_matches_are_one_to_one_within_each_heads_radius():
    found, true = np.array([[0, 0], [3, 0]]), np.array([[0, 0], [-3, 0], [50, 50]])
    assert [metrics.matches(found, true, radius) for radius in (3, [3, 1, 1], [1, 1, 99])] == [2, 1, 2]
    with pytest.raises(ValueError, match="each of the 3"):
        metrics.matches(found, true, [1, 2])
