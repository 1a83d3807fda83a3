import numpy as np
import pytest
from PIL import Image

from scenery import GENERATORS, SIDE, furnish, grow, inlay, repaint, speckle


@pytest.mark.parametrize("seed", range(3))
def test_repainting_keeps_greys_and_transparency(seed):
    pixels = np.array([[[90, 90, 90, 255], [150, 110, 100, 7]]], np.uint8)
    grey, brown = np.asarray(repaint(Image.fromarray(pixels), np.random.default_rng(seed)))[0].astype(int)
    assert grey == pytest.approx(pixels[0, 0], abs=1) and brown[3] == 7
    assert brown[:3].mean() == pytest.approx(120, abs=1) and (brown != pixels[0, 1]).any()


@pytest.mark.parametrize("draw", dict.fromkeys(GENERATORS))
def test_plants_grow_on_any_generated_ground(draw, tmp_path):
    Image.new("RGBA", (30, 50), "white").save(tmp_path / "plant.png")
    rng = np.random.default_rng(0)
    ground = draw(rng)
    before = np.array(ground)
    meadow = grow(ground, [tmp_path / "plant.png"], rng)
    assert (meadow.size, meadow.mode) == ((SIDE, SIDE), "RGB") and np.asarray(meadow).max() > 200
    assert (np.asarray(meadow) != before).mean() > 0.5


@pytest.mark.parametrize("seed", range(4))
def test_inlays_and_props_leave_most_of_the_ground(seed, tmp_path):
    Image.new("RGBA", (30, 50), "white").save(tmp_path / "thing.png")
    rng, black = np.random.default_rng(seed), Image.new("RGB", (SIDE, SIDE))
    patched = inlay(black, Image.new("RGB", black.size, "white"), rng)
    for picture in (patched, furnish(black, [tmp_path / "thing.png"], rng)):
        assert 0 < np.asarray(picture).any(2).mean() <= 0.5


@pytest.mark.parametrize("seed", range(4))
def test_specks_lie_on_levelled_ground(seed, tmp_path):
    Image.new("RGBA", (30, 50), "red").save(tmp_path / "thing.png")
    ground = Image.linear_gradient("L").resize((SIDE, SIDE)).convert("RGB")
    pixels = np.asarray(speckle(ground, [tmp_path / "thing.png"] * 8, np.random.default_rng(seed))).astype(int)
    rows = np.median(pixels, axis=1, keepdims=True)
    assert np.ptp(rows[..., 1]) < 0.75 * 255 and 0 < (np.abs(pixels - rows) > 5).any(2).mean() < 0.6
