from PIL import Image

from helpers import Brightness, write
from prepare_data import hard_negatives
from tchnet.datasets import CrowdDataset


def test_hard_negatives_are_the_empty_photos_that_are_counted_as_somebody(tmp_path):
    colours = {"black": "black", "white": "white", "person": "white", "crowd": "white"}
    for name, colour in colours.items():
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{name}.jpg")
    marks = [{"image_id": 2}, {"image_id": 3, "iscrowd": 1}]
    content = {
        "categories": [{"id": 1, "name": "head"}],
        "images": [{"id": i, "file_name": f"{name}.jpg"} for i, name in enumerate(colours)],
        "annotations": [mark | {"bbox": [9, 9, 9, 9], "category_id": 1} for mark in marks],
    }
    write(tmp_path / "labels.json", content)
    hard_negatives(tmp_path, tmp_path / "out", Brightness())
    found = {sample.path.name: sample.count for sample in CrowdDataset(tmp_path / "out").samples}
    assert found == {"white_RGB.jpg": 0, "white_L.jpg": 0}
