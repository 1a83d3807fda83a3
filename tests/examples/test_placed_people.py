import numpy as np
import pytest
import torch
from helpers import write_cutouts

from placed_people import PlacedPeople


@pytest.mark.parametrize("seed", range(4))
def test_placed_heads_are_on_the_canvas_and_on_their_pixels(tmp_path, seed):
    people, rng, seen = PlacedPeople(write_cutouts(tmp_path)), np.random.default_rng(seed), []
    for _ in range(30):
        canvas = torch.zeros(3, 200, 320)
        heads = people.few(canvas, rng)
        assert len(heads) <= 5 and ((heads >= 0) & (heads < (320, 200))).all()
        assert 0 <= canvas.min() <= canvas.max() < 255.01 and (canvas.sum(0) == 0).float().mean() > 0.3
        seen += canvas[0, heads[:, 1].astype(int), heads[:, 0].astype(int)].tolist()
    assert len(seen) > 30 and min(seen) > 110


def test_a_hidden_head_is_not_a_label(tmp_path):
    people = PlacedPeople(write_cutouts(tmp_path))
    assert {len(people.few(torch.zeros(3, 1, 1), np.random.default_rng(seed))) for seed in range(20)} <= {0, 1}


@pytest.mark.parametrize("seed", range(4))
def test_a_distant_crowd_is_labelled_on_its_heads(tmp_path, seed):
    people, canvas = PlacedPeople(write_cutouts(tmp_path)), torch.zeros(3, 200, 320)
    heads = people.crowd(canvas, np.random.default_rng(seed))
    assert len(heads) > 5 and ((heads >= 0) & (heads < (320, 200))).all()
    assert 0 <= canvas.min() <= canvas.max() < 255.01
    redness, (x, y) = canvas[0] - canvas[2], heads.astype(int).T
    assert (redness[y, x] > redness.median()).float().mean() > 0.8
