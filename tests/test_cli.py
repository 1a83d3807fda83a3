import csv
import json
import sys
from pathlib import Path

import av
import pytest
from helpers import SAMPLE, Brightness, write_picture, write_scene, write_video

import tchnet
from tchnet import cli


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*args):
        status = cli.main([str(arg) for arg in args])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def quick(monkeypatch):
    """Skip loading real weights, where a test is about files and formats."""
    monkeypatch.setattr(cli, "_open_model", lambda source, device: Brightness())


def test_counts_a_photo_as_the_library_does(run, mobile):
    status, out, err = run("count", SAMPLE, "--format", "jsonl", "--points", "--overlay", "heat.png", "--device", "cpu")
    row, expected = json.loads(out), tchnet.predict(mobile, SAMPLE)
    assert (status, err) == (0, "") and row["count"] == pytest.approx(expected.count, abs=0.02)
    assert len(row["points"]) == round(expected.count) and tchnet.images.load_image("heat.png").size == expected.size


def test_outputs_replace_neither_inputs_nor_each_other(run, quick):
    names = ["in/a/1.jpg", "in/a/1.png", "in/b/1.jpg", "in/cam.1.jpg", "in/cam.2.jpg"]
    before = {name: write_picture(Path(name)).read_bytes() for name in names}
    for turn in (1, 2):
        status, out, _ = run("count", "in", "--overlay", "in")
        assert status == 0 and [line.split(":")[0] for line in out.splitlines()] == names
        assert len(list(Path("in").rglob("*.overlay.jpg"))) == 5 * turn
    for option in ("--overlay", "--output"):
        assert "is an input" in run("count", names[0], option, f"./{names[0]}", "--force")[2]
        assert "exists" in run("count", names[0], option, names[1])[2]
    assert "Name a folder" in run("count", "in", "--overlay", "one.png")[2]
    assert before == {name: Path(name).read_bytes() for name in names}


def test_a_bad_file_is_reported_and_names_stay_text(run, quick):
    write_picture(Path("=1+1.png"))
    write_picture(Path('é,"x".png'))
    Path("bad.jpg").write_text("no")
    status, out, err = run("count", "=1+1.png", "bad.jpg", "absent.jpg", 'é,"x".png', "-o", "counts.csv")
    assert (status, out) == (1, "") and "bad.jpg: not a picture" in err and "absent.jpg" in err and "/4" in err
    rows = csv.DictReader(Path("counts.csv").read_text(encoding="utf-8").splitlines())
    assert [row["source"] for row in rows] == ["'=1+1.png", 'é,"x".png']


def test_video_gives_times_and_an_overlay_video(run, quick, photo):
    write_video(Path("cam.avi"), photo.resize((65, 49)))
    status, out, _ = run("count", "cam.avi", "cam.avi", "--every", 2, "--format", "jsonl", "--overlay", "out")
    assert status == 0 and [json.loads(line)["time"] for line in out.splitlines()] == [0, 0.4, 0.8, 1.2] * 2
    for name in ("cam.avi.overlay.mp4", "cam.avi-2.overlay.mp4"):
        with av.open(f"out/{name}") as video:
            assert [frame.time for frame in video.decode(video=0)] == pytest.approx([0, 0.4, 0.8, 1.2])


def test_a_missing_extra_is_named(run, quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install av" in run("count", "cam.mp4")[2]


def test_evaluate(run, quick):
    scene = write_scene(Path("scene"))
    status, out, _ = run("evaluate", scene, "--format", "json", "--worst", 2, "--submission", "nwpu.txt", "--scale", 1)
    report = json.loads(out)
    errors = [row["predicted"] - i for i, row in enumerate(report["pictures"])]
    assert status == 0 and report["mae"] == pytest.approx(sum(errors) / 10) and report["game3"] >= report["mae"] - 1e-6
    assert [row["error"] for row in report["worst"]] == sorted(errors)[:-3:-1]
    assert [line.split()[0] for line in Path("nwpu.txt").read_text().splitlines()] == list("0123456789")
    folds = json.loads(run("evaluate", scene, "--folds", "--format", "json", "--scale", 1)[1])
    assert len(folds["folds"]) == 5 and folds["mae"] == pytest.approx(report["mae"])
    assert "10 pictures: MAE" in run("evaluate", scene)[1]
    assert "is an input" in run("evaluate", scene, "-o", scene / "labels.csv", "--force")[2]


def test_list_and_errors(run):
    lines = dict(line.split(maxsplit=1) for line in run("list")[1].splitlines())
    assert lines["tchnet_mobile"] == "bundled weights" and lines["tchnet_base"] == "no weights"
    status, _, err = run("count", SAMPLE, "--model", "tchnet_base")
    assert status == 1 and "These have: tchnet_mobile" in err
