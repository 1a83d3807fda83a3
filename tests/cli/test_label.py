from pathlib import Path

import numpy as np
import pytest

from helpers import grey
from tchnet.datasets import CrowdDataset

OUTPUTS = {"labelme": "in", "cvat": "in/l.xml", "label-studio": "in/l.json", "csv": "in/l.csv"}


@pytest.fixture(autouse=True)
def pictures(run, known):
    for name, corners in {"in/a/1.png": [(8, 16), (40, 32)], "in/b/1.png": [], "in/=é 2.png": [(24, 8)]}.items():
        picture = grey(0)
        for x, y in corners:
            picture.paste("white", (x, y, x + 8, y + 8))
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(name)


@pytest.mark.parametrize(("form", "output"), OUTPUTS.items())
def test_labels_are_read_back_marked_and_never_overwritten(run, form, output):
    assert run("label", "in", "--format", form, "-o", output)[0] == 0
    for sample, heads in zip(CrowdDataset("in").samples, ([[28, 12]], [[12, 20], [44, 36]], []), strict=True):
        np.testing.assert_allclose(sample.points, np.reshape(heads, (-1, 2)), atol=0.15)
        assert "model-labelled" in sample.origin.read_text(encoding="utf-8")
    sample.origin.write_text("corrected")
    status, _, err = run("label", "in", "--format", form, "-o", output)
    assert status == 1 and "never overwritten" in err and sample.origin.read_text() == "corrected"


def test_labelme_fills_in_a_half_labelled_folder(run):
    Path("in/a/1.json").write_text("mine")
    assert run("label", "in", "--format", "labelme", "-o", "in")[0] == 0
    assert Path("in/a/1.json").read_text() == "mine" and len(list(Path("in").rglob("*.json"))) == 3
