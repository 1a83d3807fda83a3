import numpy as np
import pytest

import tchnet
from helpers import Brightness, grey, write


@pytest.mark.parametrize("seed", range(5))
def test_labelme_zones_are_scaled_and_add_up(tmp_path, seed):
    rng = np.random.default_rng(seed)
    cut = [[float(rng.uniform(200, 600)), y] for y in (0, 160, 320, 480)]
    shapes = [
        {"label": "door", "shape_type": "rectangle", "points": [[160, 480], [0, 0]]},
        {"label": "hall", "shape_type": "polygon", "points": [*cut, [160, 480], [160, 0]]},
        {"label": "exit", "shape_type": "polygon", "points": [*cut, [640, 480], [640, 0]]},
    ]
    zones = tchnet.Zones.from_file(
        write(tmp_path / "z.json", {"shapes": shapes, "imageWidth": 640, "imageHeight": 480})
    )
    result = tchnet.predict(Brightness(), rng.random((120, 160)))
    counts = zones.count(result.grid)
    assert counts["door"] == pytest.approx(result.count_in((0, 0, 40, 120)))
    assert sum(counts.values()) == pytest.approx(result.count)
    assert result.overlay(zones=zones) != result.overlay()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"a": [[0, 0], [1, 0], [0.5, 1]]}, "zone 'a'.*0-1 coordinates"),
        ({"a": [[0, 0], [9, 9]]}, "three or more"),
        ({"shapes": [{"label": "a", "shape_type": "line", "points": [[0, 0], [9, 9]]}]}, "is a line"),
        ({}, "no zones"),
        ("{", "z.json"),
    ],
)
def test_bad_zones_name_the_cause(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        tchnet.Zones.from_file(write(tmp_path / "z.json", content))


def test_a_zone_off_the_picture_is_not_counted_as_empty():
    with pytest.raises(ValueError, match="outside the 64×48"):
        tchnet.predict(Brightness(), grey(9)).to_dict(zones=tchnet.Zones({"far": (900, 0, 990, 40)}))


def test_smoothing_uses_the_past_of_one_source():
    smoother = tchnet.Smoother(2)
    rows = [("a", 0, 6), ("a", 1, 0), ("a", 2, 4), ("a", 9, 7), ("b", 10, 1)]
    steady = [smoother({"source": source, "time": time, "count": count})["smoothed"] for source, time, count in rows]
    assert steady == [6, 3, 2, 7, 1]
