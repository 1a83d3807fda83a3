import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, SMALL_CMT, write_cutouts, write_scene
from safetensors.torch import load_file

import tchnet
from recipe import load_recipe
from train import Trainer

RECIPES = ROOT / "examples/recipes"
SMALL = """
model = "tchnet_tiny"
model_args.tile_size = 64
model_args.branch_width = 4
model_args.backbone_args = { stem_width = 4, widths = [8, 8, 8, 8], depths = [1, 1, 1, 1] }
crop = 64
batch_size = 2
scales = [0.8, 1.2]
colour = 0.2
degrade = 0.3
paste_share = 0.3
pmlp = "stepwise"
holdout = 3
steps = 9
save_every = 2
validate_every = 4
"""
KILL_IN_STEP_6 = """
import os, signal, train
step = train.Trainer.train_step
train.Trainer.train_step = lambda t, *a: os.kill(os.getpid(), signal.SIGKILL) if t.step == 5 else step(t, *a)
train.main()
"""
plain_and_mined = pytest.mark.parametrize("more", ["", "mined = 1\nfreeze_norm_after = 0"], ids=["plain", "mined"])


@pytest.fixture(autouse=True)
def one_thread_on_the_cpu(monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    write_scene(tmp_path / "data/train")
    (tmp_path / "data/test").mkdir()
    (tmp_path / "data/test/labels.csv").write_bytes(b"\xff never opened")
    return tmp_path / "small.toml", tmp_path / "data"


def python(*args):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "examples"), *sys.path])}
    return subprocess.run(
        [sys.executable, *map(str, args)], env=environment, capture_output=True, text=True, timeout=200
    )


@plain_and_mined
def test_a_killed_run_resumes_to_the_same_weights(small, tmp_path, more):
    (path, data), broken, whole = small, tmp_path / "broken", tmp_path / "whole"
    path.write_text(SMALL + more)
    assert python("-c", KILL_IN_STEP_6, path, "--data", data, "--out", broken).returncode == -signal.SIGKILL
    state = torch.load(broken / "checkpoint.pt")
    del state["identity"]["turn_share"]  # as if the setting were newer than the run
    torch.save(state, broken / "checkpoint.pt")
    resumed, unbroken = Trainer(load_recipe(path), data, broken), Trainer(load_recipe(path), data, whole)
    assert resumed.step == 4
    resumed.fit()
    unbroken.fit()
    torch.testing.assert_close(resumed.objective.state_dict(), unbroken.objective.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(*(load_file(out / "model.safetensors") for out in (broken, whole)), rtol=0, atol=0)
    card = (whole / "README.md").read_text()
    assert "| data | 7 | 3 |" in card and str(tmp_path) not in card and any((whole / "logs").iterdir())
    with pytest.raises(ValueError, match="other lr"):
        Trainer(load_recipe(path, ["lr=0.5"]), data, whole)
    (whole / "checkpoint.pt").unlink()
    with pytest.raises(ValueError, match="already holds a model"):
        Trainer(load_recipe(path), data, whole)


@plain_and_mined
def test_two_processes_validate_each_picture_once(small, tmp_path, more):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    small[0].write_text(SMALL + more)
    done = python(*launch, ROOT / "examples/train.py", small[0], "--data", small[1], "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "out/validation.json").read_text())["data"]["pictures"]
    assert sorted(row["true"] for row in rows) == [2, 5, 8]
    assert (
        "2 process" in (tmp_path / "out/README.md").read_text() and tchnet.load_model(tmp_path / "out").tile_size == 64
    )


def test_validation_pictures_stay_out_until_they_rejoin(small, tmp_path):
    trainer = Trainer(load_recipe(small[0], ["rejoin_after=0.5", "pmlp=summed", "steps=4"]), small[1], tmp_path / "out")

    def unused():
        return [sample.count for sample, share in zip(trainer.crops.samples, trainer.crops.shares) if not share]

    assert unused() == [2, 5, 8]
    trainer.fit()
    assert unused() == [] and "step 2," in (tmp_path / "out/held_out/README.md").read_text()


def test_frozen_parameters_stay_as_they_were(small, tmp_path):
    trainer = Trainer(load_recipe(small[0], ['frozen=["stem"]', "steps=2"]), small[1], tmp_path / "out")
    parameters = dict(trainer.objective.model.named_parameters())
    before = {name: parameter.clone() for name, parameter in parameters.items()}
    trainer.fit()
    moved = {name for name, parameter in parameters.items() if not torch.equal(parameter, before[name])}
    assert any("stem" in name for name in parameters) and not any("stem" in name for name in moved)
    assert any("stages.0" in name for name in moved)
    with pytest.raises(ValueError, match="none has 'stme'"):
        Trainer(load_recipe(small[0], ['frozen=["stme"]']), small[1], tmp_path / "other")


ALL = sorted(path for path in RECIPES.rglob("*.toml") if path.stem not in ("released", "tchnet", "cctrans"))


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_every_recipe_takes_steps(path, tmp_path, shared):
    """On a few real pictures, with the recipe's own loss and schedule but a narrow backbone and small crops."""
    part = "UCF_CC_50" if "ucf" in path.stem else f"ShanghaiTech/part_{'B' if 'shb' in path.stem else 'A'}_final"
    recipe = load_recipe(path, ["steps=2", "minutes=0", "batch_size=2", "crop=64", "max_side=128", "compile=''"])
    for name in recipe.data:
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        for sample in tchnet.datasets.CrowdDataset(shared / "data" / part, "train").samples[:3]:
            for file in (sample.path, sample.origin):
                (tmp_path / name / file.name).symlink_to(file)
    narrow = {
        "cctrans_large": {"depths": [1, 1, 1, 1], "embed_dims": [8, 16, 32, 64]},
        "tchnet_base": SMALL_CMT,
        "tchnet_tiny": SMALL_CMT,
    }
    recipe.model_args |= {"pretrained_backbone": False, "tile_size": 64}
    if "backbone" not in recipe.model_args:
        recipe.model_args["backbone_args"] = narrow.get(recipe.model, {})
    recipe.teacher, recipe.workers, recipe.auto_scale = (
        recipe.teacher and "tchnet_mobile",
        min(recipe.workers, 1),
        False,
    )
    recipe.weights = re.sub(r"runs/(tchnet_[a-z]+).*", r"\1", recipe.weights)  # the bundled weights stand in
    write_cutouts(tmp_path / "cutouts")
    recipe.crop = 256 if recipe.weights == "tchnet_tiny" else recipe.crop
    trainer = Trainer(recipe, tmp_path, tmp_path / ".out")
    before = trainer.objective.model.head.weight.clone()
    trainer.fit()
    after = trainer.objective.model.head.weight
    assert trainer.step == 2 and after.isfinite().all() and not torch.equal(after, before)
    assert type(tchnet.load_model(tmp_path / ".out")) is type(trainer.average)
