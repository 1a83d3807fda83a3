import numpy as np
import pytest
import torch
from PIL import Image

from cameras import degrade, recolour
from crops import Crops, open_sources
from recipe import Recipe


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("spacing", [25, 70], ids=["packed", "sparse"])
def test_crops_keep_heads_on_their_pixels(tmp_path, seed, spacing):
    pixels = np.zeros((150, 220, 3), np.uint8)
    heads = [(x, y) for x in range(20, 210, spacing) for y in range(20, 140, spacing)]
    for x, y in heads:
        pixels[y - 5 : y + 5, x - 5 : x + 5] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    Image.new("RGB", (50, 50)).save(tmp_path / "b.png")
    (tmp_path / "l.csv").write_text("image,x,y\nb.png,,\n" + "\n".join(f"a.png,{x},{y}" for x, y in heads))
    shares = {"wide_share": 0.7, "head_share": 0.5, "paste_share": 0.5, "turn_share": 0.8, "island_share": 0.5}
    recipe = Recipe(crop=96, wide_scales=[0.5, 3], stretch=0.3, max_side=180, seed=seed, **shares)
    images, targets = Crops(open_sources(tmp_path, recipe), recipe, None, torch.device("cpu"), 0, 32)[0]
    values = torch.cat([image[0, p[:, 1].long(), p[:, 0].long()] for image, p in zip(images, targets)])
    assert len(values) > 10 and values.min() > 0.5 and values.quantile(0.05) > 0.9  # an island's shore is soft
    changed = degrade(recolour(images, 0.3), 0.5, np.random.default_rng(seed))
    assert changed.shape == images.shape and 0 <= changed.min() <= changed.max() <= 1
