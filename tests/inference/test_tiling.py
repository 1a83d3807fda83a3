import numpy as np
import pytest
import torch
from PIL import Image

import tchnet
from helpers import Brightness
from tchnet.inference import tiling


@pytest.mark.parametrize("fixed", [True, False])
def test_spans_own_every_pixel_once_with_context(fixed):
    rng = np.random.default_rng(0)
    for length in rng.integers(1, 9000, 2000).tolist():
        free = [tiling.Tiling(1536, 128, 64), tiling.Tiling(416, 16, 32)][length % 2]
        tile, margin, unit, _ = rule = tiling.Tiling(32 * int(rng.integers(4, 17)), 32, 8, True) if fixed else free
        spans = tiling.spans(length, rule)
        assert [span.own_start for span in spans] + [length] == [0] + [span.own_stop for span in spans]
        for start, stop, own_start, own_stop in spans:
            assert 0 <= start <= own_start < own_stop <= stop <= length and stop - start <= tile
            assert start % unit == own_start % 8 == 0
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
    expected = Brightness()(tchnet.io.images.to_tensor(whole)[None] / 255)[0, 0]
    torch.testing.assert_close(tchnet.predict(model, image, scale=scale).density, expected, atol=4e-3, rtol=0)
    assert all(shape[2:] == (tile, tile) if tile else max(shape) <= 1536 for shape in model.shapes)


def test_tiles_leave_no_seam(mobile, photo):
    strip = torch.tensor(np.hstack([np.array(photo)[100:420]] * 4)).permute(2, 0, 1) / 255
    tiled = tchnet.predict(mobile, strip, scale=1).density
    with torch.no_grad():
        whole = mobile(strip[None])[0, 0]
    assert (tiled - whole).abs().sum() < 0.01 * whole.sum() and (tiled - whole).abs().max() < 0.05
