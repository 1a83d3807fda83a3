import numpy as np
import pytest

import tchnet
from helpers import Brightness, Discs, discs, grey

PLACES = [(x, y) for x in np.linspace(0.1, 0.9, 6) for y in np.linspace(0.1, 0.9, 5)]


@pytest.mark.parametrize(("size", "diameter"), [((640, 480), 14), ((640, 480), 40), ((4000, 3000), 200)])
def test_heads_are_brought_to_the_models_size(size, diameter):
    result = tchnet.predict(Discs(), picture := discs(size, diameter, PLACES))
    assert result.scale * diameter == pytest.approx(Discs.head_size, rel=0.12)
    assert tchnet.predict(Discs(), picture, scale=result.scale).count == result.count


def test_enlarging_has_limits():
    assert tchnet.predict(Discs(), discs((320, 240), 4, PLACES)).scale == 2
    assert tchnet.predict(Discs(), discs((2400, 1800), 6, PLACES)).scale == 1


@pytest.mark.parametrize("first", [380, 870, 1170])  # where the coarse pass changes its size, and the thumbnail joins
def test_the_scale_is_continuous_in_the_size(first):
    picture, widths = discs((1600, 1200), 60, PLACES), range(first, first + 32, 4)
    sizes = [width * tchnet.predict(Discs(), picture.resize((width, width * 3 // 4))).scale for width in widths]
    assert np.abs(np.diff(np.log(sizes))).max() < 0.02


def test_an_empty_surround_does_not_change_the_scale():
    picture, canvas = discs((900, 700), 30, PLACES), grey(0, (3000, 2000))
    canvas.paste(picture, (1000, 600))
    assert tchnet.predict(Discs(), canvas).scale == pytest.approx(tchnet.predict(Discs(), picture).scale, rel=0.2)


@pytest.mark.parametrize("model", [Brightness(), Discs()])
def test_without_heads_to_measure_the_scale_is_plain(model):
    assert [tchnet.predict(model, grey(0, size)).scale for size in ((300, 200), (4096, 400))] == [1, 0.5]


def test_a_video_keeps_one_scale_until_its_scene_changes():
    left, right = ([(x, y) for x, y in PLACES if (x < 0.5) == side] for side in (True, False))
    frames = [discs((320, 240), d, places) for d, places in ((30, left), (31, left), (29, left), (16, right))]
    scales = [result.scale for result in tchnet.predict_many(Discs(), iter(frames))]
    assert scales[0] == scales[1] == scales[2] < 0.6 * scales[3]
    assert len({result.scale for result in tchnet.predict_many(Discs(), frames)}) == 4  # a list is unrelated pictures
