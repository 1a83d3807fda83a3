import numpy as np
import pytest
import torch
from helpers import Brightness
from PIL import Image

import tchnet
from tchnet import tiling


@pytest.mark.parametrize("fixed", [True, False])
def test_spans_own_every_pixel_once_with_context(fixed):
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 9000, 2000).tolist():
        tile, margin = (32 * int(rng.integers(4, 17)), 32) if fixed else (tiling.FREE_TILE, tiling.FREE_MARGIN)
        spans = tiling.spans(length, tile, margin, fixed=fixed)
        assert [span.own_start for span in spans] + [length] == [0] + [span.own_stop for span in spans]
        for start, stop, own_start, own_stop in spans:
            assert 0 <= start <= own_start < own_stop <= stop <= length and stop - start <= tile
            assert start % (8 if fixed else 64) == own_start % 8 == 0
            assert own_start == 0 or own_start - start >= margin
            assert own_stop == length or stop - own_stop >= margin


@pytest.mark.parametrize("seed", range(12))
def test_tiles_rebuild_the_whole_map(seed):
    rng = np.random.default_rng(seed)
    tile = [None, 64, 256][seed % 3]
    width, height = rng.permutation([8 * rng.integers(1, 450), 8 * rng.integers(1, 40)])
    image = Image.fromarray(rng.integers(256, size=(height, width, 3), dtype=np.uint8))
    model, scale = Brightness(tile), [1.0, 2.0][seed % 2]
    whole = image.resize((round(width * scale), round(height * scale)), Image.Resampling.BILINEAR)
    expected = Brightness()(tchnet.images.to_tensor(whole)[None] / 255)[0, 0]
    torch.testing.assert_close(tchnet.predict(model, image, scale=scale).density, expected, atol=2e-3, rtol=0)
    assert all(shape[2:] == (tile, tile) if tile else max(shape) <= tiling.FREE_TILE for shape in model.shapes)


def test_tiles_leave_no_seam_in_a_real_crowd(mobile, part_b):
    images = [np.array(Image.open(part_b / f"train_data/images/IMG_{n}.jpg"))[:320] for n in (5, 10, 15)]
    strip = torch.tensor(np.hstack(images)).permute(2, 0, 1) / 255
    tiled = tchnet.predict(mobile, strip, scale=1).density
    with torch.no_grad():
        whole = mobile(strip[None])[0, 0]
    assert (tiled - whole).abs().sum() < 0.01 * whole.sum() and (tiled - whole).abs().max() < 0.05
