"""Labels that could be misread give the right value, or name their file and the cause."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import grey, write, write_picture
from tchnet.datasets import CrowdDataset, pairing
from tchnet.datasets.label import Label


@pytest.fixture(autouse=True)
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_picture(Path("a.jpg"))


def labelme(*shapes, size=(64, 48)):
    items = [{"label": "head", "shape_type": ["point", "rectangle"][len(s) - 1], "points": s} for s in shapes]
    return {"shapes": items, "imageWidth": size[0], "imageHeight": size[1]}


def task(name, *results, **annotation):
    return {"data": {"image": f"/data/upload/1/0a1b2c3d-{name}"}, "annotations": [{"result": results} | annotation]}


def labels(split=None):
    return [s.count if s.points is None else s.points.tolist() for s in CrowdDataset(".", split).samples]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", "image,x,y\na.jpg,0.31,0.52", "between 0 and 1"),
        ("a.json", labelme([[0.3, 0.5]]), "between 0 and 1"),
        ("l.csv", "image,x,y\na.jpg,9,9\na.jpg,120,30\na.jpg,100,90", "2 of the 3 marks lie outside"),
        ("l.csv", "head,n/a,12,a.jpg,64,48\nhead,5,6,a.jpg,64,48", "line 1: 'n/a' is not a number"),
        ("l.json", [task("a.jpg", {"value": {"x": None, "y": 5}})], "finite coordinates"),
        ("a.mat", {"loc": np.array([[120.0, 90]])}, "lie outside"),
        ("a.json", labelme([[9, 9]], size=(48, 64)), "labelled at 48×64"),
        ("a.json", {"points": [[9, 9]], "human_num": 3}, "human_num is 3"),
    ],
)
def test_refused(name, content, cause):
    write(Path(name), content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        labels()


POINT = {"id": "r", "original_width": 64, "original_height": 48, "value": {"x": 25, "y": 25}}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.json", labelme([[32, 24]], size=(128, 96)), [[16, 12]]),
        ("a.json", {"points": [{"x": 5, "y": 5}], "boxes": [[10, 10, 30, 20]], "human_num": 2}, [[5, 5], [20, 15]]),
        ("l.csv", "image,x,y,count\na.jpg,,,40", 40),
        ("l.csv", "head,16,12,a.jpg,64,48\nhead,5,6,a.jpg,64,48", [[16, 12], [5, 6]]),
        ("l.json", [task("a.jpg", POINT | {"type": "keypoint"}, POINT | {"type": "labels"})], [[16, 12]]),
    ],
)
def test_read(name, content, expected):
    write(Path(name), content)
    assert labels() == [expected]


def test_a_tool_that_ignored_exif(picture):
    (exif := Image.Exif())[0x0112] = 6
    grey(0, (48, 64)).save(picture, exif=exif)
    write(Path("a.json"), labelme([[12, 16]], size=(48, 64)))
    assert labels() == [[[48, 12]]]


def test_a_picture_with_only_boxes_among_points():
    write_picture(Path("b.jpg"))
    write(Path("a.json"), labelme([[5, 6]]))
    write(Path("b.json"), labelme([[10, 10], [20, 22]]))
    assert labels() == [[[5, 6]], [[15, 16]]]


def test_a_skipped_task_and_a_cleaned_name():
    write_picture(Path("my photo (1).jpg"))
    write(Path("l.json"), [task("a.jpg", was_cancelled=True), task("my_photo_1.jpg", POINT)])
    assert labels() == [[[16, 12]]]


def test_cvat_subsets():
    write_picture(Path("b.jpg"))
    image = '<image name="{}.jpg" subset="{}"><points points="{},6"/></image>'
    write(Path("l.xml"), f"<annotations>{image.format('a', 'Train', 5)}{image.format('b', 'Test', 7)}</annotations>")
    assert (labels("train"), labels("test")) == ([[[5, 6]]], [[[7, 6]]])


def test_another_cameras_labels_are_not_borrowed(picture):
    picture.unlink()
    write_picture(Path("cam1/1.jpg"))
    write(Path("l.csv"), "image,x,y\ncam1/1.jpg,5,5\ncam2/1.jpg,9,9")
    with pytest.raises(FileNotFoundError, match=r"cam2/1\.jpg"):
        labels()


def test_pairing_reads_each_path_a_fixed_number_of_times(monkeypatch):
    class Counting(dict):
        reads = 0

        def __getitem__(self, key):
            Counting.reads += 1
            return super().__getitem__(key)

    index = pairing._Index(pictures := [Path(f"cam{i}/1.jpg") for i in range(2000)])
    index.folders = Counting(index.folders)
    monkeypatch.setattr(pairing, "_Index", lambda _: index)
    found = pairing.pair(pictures, [Label(str(path), Path("l.csv")) for path in pictures])
    assert all(label.name == str(path) for path, label in found.items()) and 2000 < Counting.reads < 20_000
