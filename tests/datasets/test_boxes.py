"""COCO, YOLO and VOC, which share the box rule."""

import numpy as np
import pytest

from helpers import write, write_picture
from tchnet.datasets import CrowdDataset

HEAD, BODY, CAR = (10, 10, 20, 22), (40, 8, 50, 47), (0, 30, 30, 45)


def coco(root, boxes, **more):
    names = sorted({name for name, _ in boxes})
    marks = [{"category_id": names.index(n), "bbox": [a, b, c - a, d - b]} for n, (a, b, c, d) in boxes]
    content = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(names)],
        "annotations": [{"image_id": 7} | mark for mark in marks],
    }
    content["annotations"][-1] |= more
    write(root / "train/images/_annotations.coco.json", content)


def yolo(root, boxes):
    names = sorted({name for name, _ in boxes})
    write(root / "data.yaml", f"names: {names}")
    rows = [
        f"{names.index(n)} {(a + c) / 128} {(b + d) / 96} {(c - a) / 64} {(d - b) / 48}" for n, (a, b, c, d) in boxes
    ]
    write(root / "train/labels/a.txt", "\n".join(rows))


def voc(root, boxes):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    items = "".join(f"<object><name>{name}</name>{box.format(*corners)}</object>" for name, corners in boxes)
    write(root / "train/images/a.xml", f"<annotation>{items}</annotation>")


@pytest.fixture
def root(tmp_path):
    write_picture(tmp_path / "train/images/a.jpg")
    return tmp_path


@pytest.mark.parametrize("writer", [coco, yolo, voc])
@pytest.mark.parametrize(
    ("boxes", "kind", "heads"),
    [
        ([("Head", HEAD), ("car", CAR)], None, [[15, 16]]),
        ([("person", BODY), ("car", CAR)], None, [[45, 11]]),
        ([("person", HEAD)], "heads", [[15, 16]]),
        ([("helmet", (42, 8, 48, 14)), ("person", BODY)], None, [[45, 11]]),
    ],
)
def test_boxes_give_heads(root, writer, boxes, kind, heads):
    writer(root, boxes)
    np.testing.assert_allclose(CrowdDataset(root, "train", boxes=kind)[0][1], heads, atol=1e-3)


@pytest.mark.parametrize("writer", [coco, yolo, voc])
@pytest.mark.parametrize("boxes", [[("person", HEAD)], [("head", BODY)], [("thing", HEAD)]])
def test_a_name_that_the_shape_does_not_bear_out_is_asked_about(root, writer, boxes):
    writer(root, boxes)
    with pytest.raises(ValueError, match='boxes="heads"'):
        CrowdDataset(root)


def test_a_crowd_is_an_ignore_region(root):
    coco(root, [("person", BODY), ("person", CAR)], iscrowd=1)
    image, points = (dataset := CrowdDataset(root))[0]
    assert len(points) == 1 and dataset.samples[0].ignore.tolist() == [list(CAR)]
    assert image[:, 30:45, :30].std() < 1e-6 < image[:, :30].std()


def test_keypoints_give_the_face(root):
    coco(root, [("person", BODY)], keypoints=[42, 20, 2, 44, 22, 2] + [0] * 45)
    assert CrowdDataset(root)[0][1].tolist() == [[43, 21]]
    (root / "train/images/_annotations.coco.json").unlink()
    write(root / "train/labels/a.txt", "0 0.5 0.5 0.2 0.9 0.5 0.25 2" + " 0" * 48)
    assert CrowdDataset(root)[0][1].tolist() == [[32, 12]]
