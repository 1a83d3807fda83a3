import json
from pathlib import Path

import pytest

from helpers import write_picture, write_scene


def test_evaluate(run, known):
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


def test_scores_are_printed_beside_a_file_and_a_plot(run, known):
    write_picture(write_scene(Path("scene")) / "unlabelled.png")
    assert "1 of 11 pictures lack one" in run("evaluate", "scene")[2]
    status, out, _ = run("evaluate", "scene", "--skip-unlabelled", "-o", "scores.csv", "--plot", "plot.svg")
    assert status == 0 and "10 pictures: MAE" in out and len(Path("scores.csv").read_text().splitlines()) == 11
    assert "predicted count" in Path("plot.svg").read_text()
