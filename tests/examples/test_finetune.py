import argparse
import os
import random
import shutil
from copy import deepcopy

import pytest
import torch
from PIL import Image, ImageDraw

import finetune
import tchnet
from helpers import ROOT, python, small_model, small_vit, write, write_scene


@pytest.fixture
def args(tmp_path):
    options = {"minutes": 0.01, "lr": 1e-2, "boxes": None, "skip_unlabelled": False}
    return argparse.Namespace(
        data=write_scene(tmp_path / "data"), out=tmp_path / "out", model=tmp_path / "start", **options
    )


def error(model, args):
    return tchnet.evaluate(tchnet.load_model(model), tchnet.datasets.CrowdDataset(args.data).samples[2::5])["mae"]


@pytest.mark.parametrize(("build", "counts"), [(small_model, False), (small_model, True), (small_vit, False)])
def test_it_learns_from_points_or_counts(args, build, counts):
    model = build()
    model.head.bias.data.fill_(1)  # it starts far too high
    model.save_pretrained(args.model)
    if counts:
        write(args.data / "labels.csv", "image,count\n" + "".join(f"{i}.png,{i}\n" for i in range(10)))
    finetune.finetune(args)
    assert error(args.out, args) < error(args.model, args)
    with pytest.raises(ValueError, match="not empty"):
        finetune.finetune(args)


def test_points_stay_on_their_heads_and_inside_the_crop(tmp_path):
    picture, heads = Image.new("RGB", (640, 480)), [(x, y) for x in range(30, 640, 70) for y in range(30, 480, 70)]
    for head in heads:
        ImageDraw.Draw(picture).circle(head, 8, "white")
    picture.save(tmp_path / "a.png")
    write(tmp_path / "labels.csv", "image,x,y\n" + "".join(f"a.png,{x},{y}\n" for x, y in heads))
    source = finetune.Examples(small_model(head_size=20.0), tchnet.datasets.CrowdDataset(tmp_path), [0])
    source.degrade = lambda image: image
    torch.manual_seed(0)
    random.seed(0)
    for _ in range(30):
        image, points = source.draw()
        x, y = points.long().T
        assert len(points) and points.min() >= 0 and image[0, y, x].min() > 0.5


def test_the_saved_weights_are_a_mix_with_the_start(args, monkeypatch):
    (start := small_model()).head.bias.data.fill_(1)
    start.save_pretrained(args.model)
    (better := tchnet.load_model(args.model)).head.bias.data.fill_(-1)
    monkeypatch.setattr(finetune, "train", lambda *_: better)
    monkeypatch.setattr(finetune, "calibrate", lambda *_: None)
    finetune.finetune(args)
    assert tchnet.load_model(args.out).head.bias.item() == pytest.approx(2 * finetune.KEEP - 1)


def test_a_worse_model_is_never_saved(args, monkeypatch):
    (start := small_model()).save_pretrained(args.model)
    (worse := tchnet.load_model(args.model)).head.bias.data.fill_(99)
    monkeypatch.setattr(finetune, "train", lambda *_: worse)
    monkeypatch.setattr(finetune, "calibrate", lambda *_: None)
    finetune.finetune(args)
    assert torch.equal(tchnet.load_model(args.out).head.bias, start.head.bias)


@pytest.mark.parametrize("bias", [-6.0, -2.0])
def test_calibration_brings_the_total_to_the_true_one(args, bias):
    model, samples = small_model(), tchnet.datasets.CrowdDataset(args.data).samples
    model.head.bias.data.fill_(bias)
    finetune.calibrate(model, samples)
    counted = sum(tchnet.predict(model, sample.path).count for sample in samples)
    assert counted == pytest.approx(sum(sample.count for sample in samples), rel=0.05)


def test_a_shifted_scale_is_brought_back(args):
    samples = (dataset := tchnet.datasets.CrowdDataset(args.data)).samples
    start = small_model(head_size=8.0)
    start.head.bias.data.fill_(0)  # so many people that the plain scale has no say
    model = deepcopy(start)
    model.size_head.out.bias.data += 0.3
    before = tchnet.predict(start, samples[0].path).scale
    assert tchnet.predict(model, samples[0].path).scale < 0.8 * before
    finetune.keep_scale(model, finetune.Examples(start, dataset, [0, 1]), [0, 1])
    assert tchnet.predict(model, samples[0].path).scale == pytest.approx(before, rel=0.02)


def test_empty_scenes_are_varied_pictures():
    torch.manual_seed(0)
    random.seed(0)
    images = torch.stack([finetune.empty_scene(64) for _ in range(30)])
    assert images.shape == (30, 3, 64, 64) and 0 <= images.min() < images.max() <= 1
    assert images.std((2, 3)).median() > 0.05 and images.mean((1, 2, 3)).std() > 0.05


def test_training_lowers_the_count_in_an_empty_scene(args, monkeypatch):
    torch.manual_seed(0)
    (model := small_model().eval()).head.bias.data.fill_(-3)
    source = finetune.Examples(model, tchnet.datasets.CrowdDataset(args.data), [1, 2])
    empty = torch.rand(3, source.side, source.side, requires_grad=True)
    monkeypatch.setattr(finetune, "empty_scene", lambda _: empty)
    finetune.loss_of_step(model, source, torch.device("cpu")).backward()
    (rise,) = torch.autograd.grad(model(empty[None]).sum(), empty)
    assert torch.cosine_similarity(empty.grad.flatten(), rise.flatten(), 0, eps=1e-20) > 0.99


def test_a_rise_too_small_to_count_is_resisted():
    faint = torch.full((1, 1, 32, 32), 1e-7)
    assert finetune.false_heads(10 * faint) - finetune.false_heads(faint) > 1


def test_a_copy_runs_alone(args, tmp_path):
    copy = shutil.copy(ROOT / "examples/finetune.py", tmp_path)
    done = python(
        copy, "--data", args.data, "--out", args.out, "--minutes", 0.01, env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert done.returncode == 0 and "MAE before" in done.stdout and "MAE after" in done.stdout, done.stderr
