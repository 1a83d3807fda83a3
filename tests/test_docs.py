"""The docs' Python samples run, and their links lead somewhere."""

import re
import shutil

import pytest
import timm
import torch

import tchnet
from helpers import ROOT, SAMPLE, write, write_picture, write_scene, write_video

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tchnet/weights/*/README.md"))]


def samples(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"(?<!the network -->\n)```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")], ids=lambda page: page.stem)
def test_the_samples_run(page, mobile, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE.parent, "docs")
    for name in ("street.jpg", "photos/1.jpg"):
        write_picture(tmp_path / name)
    for name in ("my_pictures", "ShanghaiTech/part_A_final"):
        write_scene(tmp_path / name, 4)
    write_video(tmp_path / "gate.mp4", photo, frames=2)
    write(tmp_path / "zones.json", samples(ROOT / "docs/cameras.md", "json")[0])
    names = {"tchnet": tchnet, "timm": timm, "torch": torch, "model": mobile, "images": torch.rand(1, 3, 64, 64)}
    names |= {
        "points": [torch.rand(5, 2) * 64],
        "feature_maps": [torch.rand(2, 128 << i, 8 >> i, 8 >> i) for i in range(3)],
    }
    for sample in samples(page, "python"):
        exec(sample, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]
