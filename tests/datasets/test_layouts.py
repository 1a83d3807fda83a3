import numpy as np
import pytest
from PIL import Image

from helpers import write, write_picture, write_scene
from tchnet.datasets import CrowdDataset

HEADS = [[16.0, 12.0], [32.5, 24.0], [80.0, -6.0]]  # the last is outside the 64×48 picture


def shanghai(root, name, heads):
    cell = np.empty((1, 1), object)
    cell[0, 0] = {"location": np.array(heads) if heads else np.empty((0, 0)), "number": len(heads)}
    write(root / f"ground-truth/GT_{name}.mat", {"image_info": cell})


def qnrf(root, name, heads):
    write(root / f"images/{name}_ann.mat", {"annPoints": np.array(heads)})


def jhu(root, name, heads):
    write(root / f"gt/{name}.txt", "".join(f"{x} {y} 4 4 1 0\r\n" for x, y in heads))


def labelme(root, name, heads):
    shapes = [{"shape_type": "point", "points": [head]} for head in heads]
    write(root / f"images/{name}.json", {"shapes": [*shapes, {"shape_type": "polygon", "points": HEADS}]})


def cvat(root, name, heads):
    groups = "".join(
        f'<points points="{";".join(f"{x},{y}" for x, y in part)}"/>' for part in (heads[:2], heads[2:]) if part
    )
    write(
        root / f"{name}.xml",
        f'<annotations><image name="x/{name}.jpg">{groups}<polygon points="1,1;2,2"/></image></annotations>',
    )


def label_studio(root, name, heads):
    size = {"type": "keypointlabels", "original_width": 64, "original_height": 48}
    result = [size | {"value": {"x": x / 0.64, "y": y / 0.48}} for x, y in heads] + [{"type": "choices"}]
    annotations = [{"result": [], "was_cancelled": True}, {"result": result}]
    write(root / f"{name}.json", [{"data": {"img": f"/data/upload/3/0a1b2c3d-{name}.jpg"}, "annotations": annotations}])


def brt(root, name, heads):
    write(root / f"ground_truth/{name}.mat", {"loc": np.array(heads)})


def npy(root, name, heads):
    np.save(root / f"images/{name}.npy", np.array(heads))


def json_min(root, name, heads):
    size = {"original_width": 64, "original_height": 48, "keypointlabels": ["head"]}
    regions = [size | {"x": x / 0.64, "y": y / 0.48, "width": 0.3} for x, y in heads]
    write(root / f"{name}.json", [{"img": f"/data/upload/1/0a1b2c3d-{name}.jpg", "annotation_id": 1, "kp": regions}])


FORMATS = [shanghai, qnrf, jhu, labelme, cvat, label_studio, brt, npy, json_min]


def build(root, writer):
    for name, heads in (("IMG_2", HEADS), ("IMG_10", [])):
        write_picture(root / f"images/{name}.jpg")
        writer(root, name, heads)
    return root


def check(dataset):
    (image, points), (_, nobody) = dataset
    assert image.shape == (3, 48, 64) and 0.9 < image.max() <= 1 and nobody.shape == (0, 2)
    np.testing.assert_allclose(points, HEADS, rtol=1e-6)


@pytest.mark.parametrize("writer", FORMATS)
@pytest.mark.parametrize("folders", [("train_data", "test_data"), ("Train", "Test")])
def test_formats_with_and_without_splits(tmp_path, writer, folders):
    for folder in folders:
        check(CrowdDataset(build(tmp_path / folder, writer)))
    check(CrowdDataset(tmp_path, "test"))
    assert len(CrowdDataset(tmp_path)) == 4
    with pytest.raises(ValueError, match="no 'val' split"):
        CrowdDataset(tmp_path, "val")


@pytest.mark.parametrize("writer", FORMATS)
def test_an_unpaired_picture_or_label_is_named(tmp_path, writer):
    write_picture(build(tmp_path, writer) / "images/extra.JPG")
    with pytest.raises(ValueError, match=r"extra\.JPG has no label"):
        CrowdDataset(tmp_path)
    (tmp_path / "images/IMG_2.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"IMG_2.*no such picture"):
        CrowdDataset(tmp_path)


@pytest.mark.parametrize("writer", [shanghai, labelme, cvat, label_studio])
def test_a_damaged_label_is_named(tmp_path, writer):
    origin = CrowdDataset(build(tmp_path, writer)).samples[0].origin
    origin.write_bytes(origin.read_bytes()[:-30])
    with pytest.raises(ValueError, match=origin.name):
        CrowdDataset(tmp_path)


@pytest.mark.parametrize("form", ["lists", "objects", "mats"])
def test_nwpu(tmp_path, form):
    for i in (1, 2, 3):
        write_picture(tmp_path / f"images_part{i}/000{i}.jpg")
    for name, heads in (("0001", HEADS), ("0002", [])):
        if form == "mats":
            write(tmp_path / f"mats/{name}.mat", {"annPoints": np.array(heads)})
        else:
            write(
                tmp_path / f"jsons/{name}.json",
                {"points": heads if form == "lists" else [{"x": x, "y": y} for x, y in heads]},
            )
    write(tmp_path / "train.txt", "0001 1 2\n0002 1 0\n")
    write(tmp_path / "test.txt", "0003\n")
    check(CrowdDataset(tmp_path, "train"))
    assert CrowdDataset(tmp_path, "test")[0][1] is None


def test_pictures_of_one_name_keep_their_own_labels(tmp_path):
    for folder, heads in (("a", HEADS), ("b", [])):
        write_picture(tmp_path / folder / "images/1.jpg")
        shanghai(tmp_path / folder, "1", heads)
    check(CrowdDataset(tmp_path))
    write(tmp_path / "labels.csv", "image,count\nC:\\photos\\b\\images\\1.jpg,2\na/images/1.jpg,5")
    assert [sample.count for sample in CrowdDataset(tmp_path / "labels.csv").samples] == [5, 2]
    with pytest.raises(ValueError, match="labelled twice"):
        CrowdDataset(tmp_path)
    write(tmp_path / "labels.csv", "image,count\n1.jpg,2")
    with pytest.raises(ValueError, match="could be"):
        CrowdDataset(tmp_path / "labels.csv")


def test_a_folder_of_datasets_does_not_leak_their_test_splits(tmp_path):
    build(tmp_path / "part_A/test_data", shanghai)
    with pytest.raises(ValueError, match="own splits"):
        CrowdDataset(tmp_path, "train")


def test_labels_follow_exif_orientation(tmp_path):
    upright, exif = Image.new("RGB", (64, 48)), Image.Exif()
    upright.putpixel((50, 10), (255, 255, 255))
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "a.png", exif=exif)
    write(tmp_path / "labels.csv", "image,x,y\na.png,50,10")
    image, points = CrowdDataset(tmp_path)[0]
    assert image[0, int(points[0, 1]), int(points[0, 0])] == 1


def test_folds_partition_the_pictures(tmp_path):
    write_scene(tmp_path)
    for fold in range(5):
        train, test = (
            [s.count for s in CrowdDataset(tmp_path, split, fold=fold).samples] for split in ("train", "test")
        )
        assert test == [fold, fold + 5] and sorted(train + test) == list(range(10))


@pytest.mark.parametrize(
    ("name", "split", "pictures", "heads"),
    [
        ("ShanghaiTech/part_A_final", None, 482, 241_677),
        ("ShanghaiTech/part_A_final", "test", 182, 78_970),
        ("ShanghaiTech/part_B_final", None, 716, 88_488),
        ("ShanghaiTech/part_B_final", "test", 316, 39_208),
        ("UCF_CC_50", None, 50, 63_974),
    ],
)
def test_real_head_totals(shared, name, split, pictures, heads):
    samples = CrowdDataset(shared / "data" / name, split).samples
    assert (len(samples), sum(len(sample.points) for sample in samples)) == (pictures, heads)


@pytest.mark.parametrize("writer", [labelme, cvat])
def test_other_shapes_alone_are_not_taken_for_nobody(tmp_path, writer):
    write_picture(tmp_path / "images/a.jpg")
    writer(tmp_path, "a", [])
    with pytest.raises(ValueError, match="no label has a point"):
        CrowdDataset(tmp_path)


def test_malls_one_file(tmp_path):
    frames = np.empty((1, 2), object)
    frames[0] = [{"loc": np.array(HEADS)}, {"loc": np.empty((0, 2))}]
    write(tmp_path / "mall_gt.mat", {"frame": frames})
    write(tmp_path / "perspective_roi.mat", {"pMapN": np.ones((4, 4))})
    for number in (1, 2):
        write_picture(tmp_path / f"frames/seq_{number:06}.jpg")
    check(CrowdDataset(tmp_path))


def test_two_folders_of_one_split_are_both_read(tmp_path):
    for folder in ("train", "train_data"):
        build(tmp_path / folder, qnrf)
    assert len(CrowdDataset(tmp_path, "train")) == 4


def test_a_half_labelled_folder(tmp_path):
    write_picture(build(tmp_path, labelme) / "images/later.jpg")
    with pytest.raises(ValueError, match=r"1 of 3 pictures lack one.*skip_unlabelled"):
        CrowdDataset(tmp_path)
    check(CrowdDataset(tmp_path, skip_unlabelled=True))
