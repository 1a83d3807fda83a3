import re

from helpers import write_cutouts
from PIL import Image

from placed_people import PlacedPeople
from report_sparse import false_crowds, lone_people


def test_the_worst_picture_is_named_and_painted_blocks_are_missed(tmp_path, mobile, photo, capsys):
    paths = [tmp_path / "blank.png", tmp_path / "street.png"]
    Image.new("RGB", (64, 64), "grey").save(paths[0])
    photo.save(paths[1])
    false_crowds(mobile, paths)
    assert re.match(r"1 of 2 count over 3. The highest: \S+ in street.png, 0.0 in blank.png", capsys.readouterr().out)
    lone_people(mobile, paths[:1] * 2, PlacedPeople(write_cutouts(tmp_path / "people")))
    assert "100% are missed" in capsys.readouterr().out
