"""The choice of scale, with the bundled weights on training pictures."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import tchnet


@pytest.fixture(scope="module")
def fast(mobile):
    return tchnet.optimize(mobile)


@pytest.fixture(scope="module")
def streets(part_b):
    """Training samples, from the emptiest to the fullest."""
    return sorted(tchnet.datasets.CrowdDataset(part_b, "train").samples, key=lambda sample: sample.count)


def mosaic(samples, side, factor=1.0):
    tiles = [np.array(ImageOps.scale(Image.open(sample.path), factor)) for sample in samples]
    return np.vstack([np.hstack(tiles[row : row + side]) for row in range(0, side**2, side)])


def test_an_ordinary_picture_costs_about_one_pass(mobile, photo):
    pixels = []
    with mobile.register_forward_pre_hook(lambda _, args: pixels.append(args[0][:, 0].numel())):
        result = tchnet.predict(mobile, photo)
    assert result.scale == 1 and sum(pixels) <= 1.35 * photo.width * photo.height


@pytest.mark.parametrize("rank", [40, 200, 360])
def test_an_enlarged_photo_is_shrunk_again(fast, streets, rank):
    large = ImageOps.scale(Image.open(streets[rank].path), 3.6)
    result = tchnet.predict(fast, large)
    assert result.scale < 0.8 and result.count == pytest.approx(streets[rank].count, rel=0.2)
    assert tchnet.predict(fast, large, scale=result.scale).count == result.count


def test_a_mosaic_is_the_sum_of_its_parts(fast, streets):
    parts = streets[10::25]
    total = sum(result.count for result in tchnet.predict_many(fast, [sample.path for sample in parts]))
    assert tchnet.predict(fast, mosaic(parts, 4)).count == pytest.approx(total, rel=0.1)


def test_scattered_tiny_people_are_found(fast, streets):
    parts = streets[:64]
    result = tchnet.predict(fast, mosaic(parts, 8, 0.35))
    assert result.scale > 0.7 and result.count == pytest.approx(sum(sample.count for sample in parts), rel=0.15)


def test_a_sharp_foreground_is_not_enlarged(fast, streets):
    for sample in streets[100::100]:
        result = tchnet.predict(fast, np.array(Image.open(sample.path))[448:])
        assert result.scale <= 1 and result.count == pytest.approx(
            int((sample.points[:, 1] >= 448).sum()), abs=2, rel=0.15
        )


def test_a_close_up_steps_back(fast, photo):
    result = tchnet.predict(fast, photo.resize((1000, 1000), box=(570, 205, 620, 255)))
    assert result.scale < 0.5 and result.count == pytest.approx(1, abs=0.5)


@pytest.fixture(scope="module")
def crowds(part_a):
    """Training samples of packed crowds."""
    return [sample for sample in tchnet.datasets.CrowdDataset(part_a, "train").samples if sample.count > 1000][:12]


def test_a_crowd_too_fine_for_the_glance_is_enlarged(fast, crowds):
    scales = []
    for sample in crowds:
        small = ImageOps.scale(Image.open(sample.path).convert("L"), 0.3)
        result, enlarged = tchnet.predict(fast, small), tchnet.predict(fast, small, scale=1.75)
        assert result.count > max(0.25 * sample.count, 0.78 * enlarged.count)  # it stays only if little is gained
        scales.append(result.scale)
    assert np.median(scales) == 1.75


def test_a_small_empty_picture_keeps_its_scale(fast, photo):
    result = tchnet.predict(fast, photo.crop((0, 400, 300, 576)))
    assert result.scale == 1 and result.count < 0.5
