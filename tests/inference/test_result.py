import io

import numpy as np
import pandas
import pytest
import torch
from PIL import Image

import tchnet
from helpers import Brightness
from tchnet import metrics


def random_result(seed):
    rng = np.random.default_rng(seed)
    (width, height), scale = rng.integers(3, 300, 2).tolist(), float(rng.choice([0.3, 1, 1.7, 9]))
    shape = [-(-max(1, round(side * scale)) // 8) for side in (height, width)]
    density = torch.tensor(rng.random(shape) ** 8 * rng.choice([0.01, 1, 6]), dtype=torch.float32)
    return tchnet.Result(float(density.sum()), density, scale, Image.new("RGB", (width, height))), rng


@pytest.mark.parametrize("seed", range(20))
def test_regions_and_their_complements_add_up(seed):
    result, rng = random_result(seed)
    width, height = result.size
    mask = rng.random((height, width)) < 0.3
    assert result.count_in(mask) + result.count_in(torch.tensor(~mask).byte()) == pytest.approx(result.count, rel=1e-5)
    cut = [(rng.random() * width, y) for y in np.linspace(0, height, 6)]
    left, right = [*cut, (-9, height), (-9, 0)], [*cut, (width, height), (width, 0)]
    assert result.count_in(left) + result.count_in(right) == pytest.approx(result.count, rel=1e-5)
    assert result.count_in(left) == pytest.approx(result.count_in(left[::-1]))


@pytest.mark.parametrize("seed", range(20))
def test_points_are_as_many_as_the_count_and_inside(seed):
    result, _ = random_result(seed)
    points = result.points()
    assert points.shape == (round(result.count), 2) and points.dtype == torch.float32
    assert ((points >= 0) & (points < torch.tensor(result.size))).all()
    assert len(points.unique(dim=0)) == len(points)
    assert result.overlay().size == result.size


@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_positions_are_in_original_pixels(scale):
    side, pixels = round(8 / scale), np.zeros((200, 300), np.uint8)
    heads = np.array([[40, 50], [251, 33], [120, 170]])
    for x, y in heads:
        pixels[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = 255
    result = tchnet.predict(Brightness(), pixels, scale=scale)
    assert metrics.matches(result.points(), heads, 2) == 3
    assert result.count_in([(200, 0), (300, 0), (300, 100), (200, 100)]) == pytest.approx(1, abs=0.02)
    assert result.count_in(np.arange(200)[:, None].repeat(300, 1) < 100) == pytest.approx(2, abs=0.03)
    assert metrics.game(result, heads, 1) < 0.05 and metrics.game(result, heads[:, ::-1], 1) > 1.9
    changed = np.array(result.overlay(label=False)) != np.array(result.image)
    assert changed[50, 40].any() and not changed[100, 200].any()


def test_a_bow_tie_counts_both_halves():
    result = tchnet.predict(Brightness(), np.full((80, 80), 255, np.uint8), scale=1)
    assert result.count_in([(0, 0), (80, 80), (80, 0), (0, 80)]) == pytest.approx(50)
    with pytest.raises(ValueError, match=r"shape \(80, 80\)"):
        result.count_in(np.ones((40, 40), bool))


def test_a_box_is_a_region_and_0_to_1_coordinates_are_refused():
    result = tchnet.predict(Brightness(), np.full((80, 80), 255, np.uint8))
    assert result.count_in((0, 0, 20, 40)) == pytest.approx(12.5)
    for region in ([(0, 0), (1, 0), (0.5, 1)], (0.1, 0.1, 0.9, 0.5)):
        with pytest.raises(ValueError, match="0-1 coordinates"):
            result.count_in(region)


def test_in_a_notebook():
    result = tchnet.predict(Brightness(), np.pad(np.full((8, 8), 255, np.uint8), 40))
    assert repr(result) == "Result(count=1.0, scale=1.0)" and Image.open(io.BytesIO(result._repr_png_())).size == (
        88,
        88,
    )
    assert pandas.DataFrame([result.to_dict()]).to_dict("list") == {"source": [None], "count": [1], "scale": [1]}
    assert result.overlay(points=True).getpixel((44, 44)) == (0, 255, 0) != result.overlay().getpixel((44, 44))
