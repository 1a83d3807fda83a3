import numpy as np
import pytest
import torch
from helpers import Brightness
from PIL import Image

from crops import Crops, open_sources
from mining import Miner
from recipe import Recipe


@pytest.mark.parametrize("seed", range(3))
def test_mining_returns_to_false_crowds_and_missed_ones(tmp_path, seed):
    pictures = {f"empty{i}": ("black", 0) for i in range(60)} | {f"crowd{i}": ("red", 16) for i in range(10)}
    pictures |= {"false": ("yellow", 0), "missed": ("blue", 16)}
    rows = ["image,x,y"]
    for name, (colour, heads) in pictures.items():
        Image.new("RGB", (32, 32), colour).save(tmp_path / f"{name}.png")
        rows += [f"{name}.png,{4 + i % 4 * 8},{4 + i // 4 * 8}" for i in range(heads)] or [f"{name}.png,,"]
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    recipe, rng = Recipe(holdout=0), np.random.default_rng(seed)
    crops = Crops(open_sources(tmp_path, recipe), recipe, None, torch.device("cpu"), 0, 1)
    miner, found = Miner(crops, 2, 32, crops.device), []
    for _ in range(100):
        images, _, heads = miner.hardest(Brightness(), rng)
        found += [(*image[:, 0, 0].tolist(), len(points)) for image, points in zip(images, heads)]
    assert {sample.path.stem for sample, doubt in zip(crops.samples, miner.suspicion) if doubt} == {"false", "missed"}
    assert found.count((1, 1, 0, 0)) > 40 and found.count((0, 0, 1, 16)) > 30  # a plain batch would have 3 of each


def test_mining_refuses_to_skew_batch_norm():
    with pytest.raises(ValueError, match="freeze_norm_after"):
        Recipe(mined=1)
