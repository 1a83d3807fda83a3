import csv
import io
import json
import sys
from pathlib import Path

import av
import pytest

import tchnet
from helpers import SAMPLE, grey, python, write, write_picture, write_video
from tchnet import cli


def test_counts_a_photo_as_the_library_does(run, mobile):
    status, out, err = run("count", SAMPLE, "--format", "jsonl", "--points", "--overlay", "heat.png", "--device", "cpu")
    row, expected = json.loads(out), tchnet.predict(mobile, SAMPLE)
    assert (status, err) == (0, "") and row["count"] == pytest.approx(expected.count, rel=0.01)
    assert len(row["points"]) == round(expected.count) and tchnet.io.images.load_image("heat.png").size == expected.size


def test_outputs_replace_neither_inputs_nor_each_other(run, known):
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


def test_a_bad_file_is_reported_and_names_stay_text(run, known):
    write_picture(Path("=1+1.png"))
    write_picture(Path('é,"x".png'))
    Path("bad.jpg").write_text("no")
    status, out, err = run("count", "=1+1.png", "bad.jpg", "absent.jpg", 'é,"x".png', "-o", "counts.csv")
    assert (status, out) == (1, "") and "bad.jpg: not a picture" in err and "absent.jpg" in err and "/4" in err
    rows = csv.DictReader(Path("counts.csv").read_text(encoding="utf-8").splitlines())
    assert [row["source"] for row in rows] == ["'=1+1.png", 'é,"x".png']


def test_video_gives_times_and_an_overlay_video(run, known, photo):
    write_video(Path("cam.avi"), photo.resize((65, 49)))
    status, out, _ = run("count", "cam.avi", "cam.avi", "--every", 2, "--format", "jsonl", "--overlay", "out")
    assert status == 0 and [json.loads(line)["time"] for line in out.splitlines()] == [0, 0.4, 0.8, 1.2] * 2
    for name in ("cam.avi.overlay.mp4", "cam.avi-2.overlay.mp4"):
        with av.open(f"out/{name}") as video:
            assert [frame.time for frame in video.decode(video=0)] == pytest.approx([0, 0.4, 0.8, 1.2])


def test_a_missing_extra_is_named(run, known, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install av" in run("count", "cam.mp4")[2]


def test_list_and_errors(run):
    lines = dict(line.split(maxsplit=1) for line in run("list")[1].splitlines())
    assert lines["tchnet_mobile"] == "bundled weights" and lines["tchnet_base"] == "no weights"
    status, _, err = run("count", SAMPLE, "--model", "tchnet_base")
    assert status == 1 and "tchnet_mobile, tchnet_tiny" in err


def test_an_output_is_kept_when_nothing_was_counted(run, known):
    write(Path("counts.csv"), "last week")
    write(Path("bad.jpg"), "no")
    for source in ("typo.jpg", "bad.jpg"):
        assert run("count", source, "-o", "counts.csv", "--force")[0] == 1
        assert Path("counts.csv").read_text() == "last week"


@pytest.mark.parametrize("name", ["a\r=1+1.png", "a\n=1+1.png", " =1.png", "a;=1+1.png", "\t@x.png"])
def test_no_part_of_a_name_becomes_a_formula(run, known, name):
    text = run("count", write_picture(Path(name)), "--format", "csv")[1]
    assert len(text.splitlines()) == 2
    for delimiter in ",;":
        cells = [cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row]
        assert not any(cell.lstrip().startswith(("=", "@")) for cell in cells)


def test_a_console_without_a_names_letters(run, known, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert cli.main(["count", str(write_picture(Path("人群.jpg")))]) == 0
    assert console.buffer.getvalue().startswith(rb"\u4eba\u7fa4.jpg: ")


def test_zones_smoothing_and_a_plot(run, known):
    write_video(Path("cam.mkv"), lambda i: grey(255 * (i % 2)), frames=6, codec="ffv1")
    write(Path("zones.json"), {"=door": [0, 0, 16, 48], "count": [[16, 0], [64, 0], [64, 48], [16, 48]]})
    options = ["count", "cam.mkv", "--zones", "zones.json", "--smooth", 0.4, "-q"]
    rows = [json.loads(line) for line in run(*options, "--format", "jsonl", "--plot", "plot.svg")[1].splitlines()]
    assert [row["count"] for row in rows] == [0, 48] * 3 and [row["smoothed"] for row in rows] == [0] + [24] * 5
    assert rows[1]["zones"] == {"=door": 12, "count": 36} and rows[1]["smoothed_zones"] == {"=door": 6, "count": 18}
    assert all(word in Path("plot.svg").read_text() for word in ("=door", "time (s)", "people"))
    row = list(csv.DictReader(run(*options, "--format", "csv")[1].splitlines()))[1]
    assert [float(row[key]) for key in ("count", "'=door", "zone count", "'=door smoothed")] == [48, 12, 36, 6]


def test_an_overlay_video_plays_in_a_browser(run, known):
    write_video(Path("cam.avi"), grey(90, (65, 49)))
    assert run("count", "cam.avi", "--overlay", "heat.mp4")[0] == 0
    with av.open("heat.mp4") as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width % 2, codec.height % 2) == ("h264", "yuv420p", 0, 0)
    content = Path("heat.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


def test_standard_input_loses_no_frame(tmp_path):
    with write_video(tmp_path / "a.ts", grey(90), frames=12, rate=25, codec="libx264").open("rb") as file:
        done = python("-m", "tchnet", "count", "-", "--format", "jsonl", "--scale", 1, stdin=file)
    assert [json.loads(line)["frame"] for line in done.stdout.splitlines()] == list(range(12)), done.stderr
