import numpy as np
import pytest
import torch

from helpers import discs, small_model, write, write_scene
from training.data import Batches, open_sources
from training.recipe import Data, Recipe


@pytest.mark.parametrize("seed", range(5))
def test_crops_keep_heads_on_their_pixels(tmp_path, seed):
    places = np.random.default_rng(seed).uniform(0.1, 0.9, (25, 2))
    discs((220, 150), 14, places).save(tmp_path / "a.png")
    write(tmp_path / "l.csv", "image,x,y\n" + "".join(f"a.png,{x},{y}\n" for x, y in places * (220, 150)))
    shares = {"head_share": 0.5, "turn_share": 0.8, "holdout": 0}
    recipe = Recipe(crop=192, data={".": Data(scales=[0.5, 3])}, max_side=180, seed=seed, **shares)
    batches = Batches(open_sources(tmp_path, recipe), recipe, 0, 16)
    images, heads, *_ = batches[0]
    values = torch.cat([image[0, p[:, 1].long(), p[:, 0].long()] for image, p in zip(images, heads)])
    assert len(values) > 10 and values.float().quantile(0.03) > 230
    assert torch.equal(batches[0].images, images) and not torch.equal(batches[1].images, images)


@pytest.mark.parametrize("crop", [96, 97, 100, 101])
def test_the_mask_has_a_cell_for_each_of_the_density(tmp_path, crop):
    recipe = Recipe(crop=crop, holdout=0)
    batch = Batches(open_sources(write_scene(tmp_path), recipe), recipe, 0, 2)[0]
    assert batch.labelled.shape == small_model()(batch.images / 255).shape
