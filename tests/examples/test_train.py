import json
import signal
import socket

import pytest
import torch
from safetensors.torch import load_file, save_file

import bundle
import tchnet
from helpers import ROOT, SMALL_CMT, SMALL_TWINS, python, small_vit, write, write_picture, write_scene
from tchnet.models import hub
from train import Trainer, main
from training.low_rank import merge_low_rank
from training.recipe import load_recipe

RECIPES = ROOT / "examples/recipes"
SMALL = """
model = "tchnet_tiny"
model_args.tile_size = 64
model_args.branch_width = 4
model_args.backbone_args = { stem_width = 4, widths = [8, 8, 8, 8], depths = [1, 1, 1, 1] }
crop = 64
batch_size = 2
data.".".scales = [0.8, 1.2]
degrade = 0.3
turn_share = 0.3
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


def test_a_killed_run_resumes_to_the_same_weights(small, tmp_path):
    (path, data), broken, whole = small, tmp_path / "broken", tmp_path / "whole"
    assert python("-c", KILL_IN_STEP_6, path, "--data", data, "--out", broken).returncode == -signal.SIGKILL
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
    (labels := data / "train/labels.csv").write_text(labels.read_text() + "\n1.png,5,5")
    with pytest.raises(ValueError, match="other pictures or labels"):
        Trainer(load_recipe(path), data, whole)
    (whole / "checkpoint.pt").unlink()
    with pytest.raises(ValueError, match="already holds a model"):
        Trainer(load_recipe(path), data, whole)


def test_two_processes_validate_each_picture_once(small, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    done = python(*launch, ROOT / "examples/train.py", small[0], "--data", small[1], "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    rows = json.loads((tmp_path / "out/validation.json").read_text())["data"]["pictures"]
    assert sorted(row["true"] for row in rows) == [2, 5, 8]
    assert (
        "2 process" in (tmp_path / "out/README.md").read_text() and tchnet.load_model(tmp_path / "out").tile_size == 64
    )


def test_settings_are_typed(small):
    assert load_recipe(small[0], ["save_half=False"]).save_half is False
    for setting in ("save_half=no", "steps=1.5", "pmlp=sometimes", "stpes=1"):
        with pytest.raises(ValueError, match=setting.partition("=")[0]):
            load_recipe(small[0], [setting])


def test_a_run_that_diverges_keeps_its_last_good_checkpoint(small, tmp_path):
    trainer = Trainer(load_recipe(small[0]), small[1], tmp_path / "out")
    trainer.objective.loss.register_forward_hook(lambda _, __, loss: loss * torch.nan if trainer.step > 2 else loss)
    with pytest.raises(FloatingPointError):
        trainer.fit()
    state = torch.load(tmp_path / "out/checkpoint.pt")
    assert state["clock"][0] == 2 and all(value.isfinite().all() for value in state["objective"].values())


def test_a_frozen_vit_runs_once_for_each_batch_of_an_epoch(small, tmp_path):
    small_vit().save_pretrained(tmp_path / "vit")
    settings = [f"weights={tmp_path / 'vit'}", "model_args={}", 'frozen=["net.model"]', "epoch=3", "pmlp=off"]
    trainer, calls = Trainer(load_recipe(small[0], settings), small[1], tmp_path / "out"), []
    trainer.objective.model.backbone.net.model.patch_embed.register_forward_hook(lambda *_: calls.append(trainer.step))
    trainer.fit()
    assert calls == [0, 1, 2] and trainer.step == 9


def test_the_saved_model_keeps_a_share_of_its_start(small, tmp_path):
    (start := small_vit()).save_pretrained(tmp_path / "vit")
    settings = [f"weights={tmp_path / 'vit'}", "model_args={}", "keep_start=0.25", "pmlp=off", "validate_every=0"]
    (trainer := Trainer(load_recipe(small[0], [*settings, "rank=2", "lr=0.01"]), small[1], tmp_path / "out")).fit()
    models = tchnet.load_model(tmp_path / "out"), start, merge_low_rank(trainer.average)
    for name in ("head.weight", "backbone.net.model.blocks.0.mlp.fc1.weight"):
        saved, first, trained = (model.get_parameter(name) for model in models)
        torch.testing.assert_close(saved, 0.25 * first + 0.75 * trained)
        assert not torch.allclose(saved, trained)


@pytest.mark.parametrize(("model_args", "max_tile"), [("{}", 96), ("{max_tile=128}", 128)])
def test_a_vit_is_saved_to_run_at_the_size_of_its_crops_unless_the_recipe_says(small, tmp_path, model_args, max_tile):
    small_vit().save_pretrained(tmp_path / "vit")
    settings = [f"weights={tmp_path / 'vit'}", f"model_args={model_args}", "crop=88", "pmlp=off", "validate_every=0"]
    Trainer(load_recipe(small[0], [*settings, "steps=1"]), small[1], tmp_path / "out").fit()
    assert tchnet.load_model(tmp_path / "out").max_tile == max_tile


def test_a_low_rank_run_is_bundled_as_factors(small, tmp_path, monkeypatch):
    (start := small_vit()).save_pretrained(tmp_path / "vit")
    save_file(start.backbone.net.model.state_dict(), hub_file := tmp_path / "model.safetensors")
    for module in (bundle, hub):
        monkeypatch.setattr(module, "hf_hub_download", lambda *_, **__: hub_file)
    settings = [f"weights={tmp_path / 'vit'}", "model_args={}", "rank=2", "pmlp=off", "validate_every=0", "lr=0.01"]
    (trainer := Trainer(load_recipe(small[0], settings), small[1], tmp_path / "out")).fit()
    bundle.bundle(tmp_path / "out", tmp_path / "weights")
    folder = tmp_path / "weights" / start.architecture
    changes = [value for key, value in load_file(folder / "model.safetensors").items() if ".net.model." in key]
    assert changes and all(min(value.shape) == 2 for value in changes)
    layers = [net.backbone.net.model.blocks[0].mlp.fc1 for net in (start, trainer.average, tchnet.load_model(folder))]
    before, trained, bundled = (layer(torch.eye(24)) for layer in layers)
    assert (bundled - trained).norm() < 0.01 * (before - trained).norm()


def test_frozen_blocks_get_no_low_rank_change(small, tmp_path):
    (start := small_vit()).save_pretrained(tmp_path / "vit")
    settings = [f"weights={tmp_path / 'vit'}", "model_args={}", "rank=2", "pmlp=off", "validate_every=0", "lr=0.01"]
    Trainer(load_recipe(small[0], [*settings, 'frozen=["blocks.0"]']), small[1], tmp_path / "out").fit()
    before, after = (model.backbone.net.model.blocks for model in (start, tchnet.load_model(tmp_path / "out")))
    assert [torch.equal(before[i].mlp.fc1.weight, after[i].mlp.fc1.weight) for i in (0, 1)] == [True, False]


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


@pytest.fixture
def released_data(tmp_path):
    """A few pictures in the place of each set, with an ignore region."""
    marks = [{"bbox": [9, 9, 9, 9]}, {"bbox": [30, 0, 30, 40], "iscrowd": 1}]
    content = {"categories": [{"id": 1, "name": "head"}], "images": [{"id": 0, "file_name": "a.png"}]}
    for name in load_recipe(RECIPES / "released.toml").data:
        write_picture(tmp_path / "data" / name / "a.png")
        write(
            tmp_path / "data" / name / "l.json",
            content | {"annotations": [m | {"image_id": 0, "category_id": 1} for m in marks]},
        )
    return tmp_path / "data"


QUICK = ["steps=2", "minutes=0", "batch_size=2", "crop=64", "max_side=128", "workers=0"]
NARROW = {"tchnet_base": SMALL_CMT, "cctrans_large": SMALL_TWINS}


@pytest.mark.parametrize("path", sorted(RECIPES.glob("papers/*_*.toml")), ids=lambda path: path.stem)
def test_every_paper_recipe_takes_steps(path, tmp_path):
    recipe = load_recipe(path, QUICK)
    recipe.model_args = {"tile_size": 64, "backbone_args": NARROW[recipe.model], "branch_width": 4}
    trainer = Trainer(recipe, write_scene(tmp_path / "data"), tmp_path / "out")
    before = trainer.objective.model.head.weight.clone()
    trainer.fit()
    assert trainer.step == 2 and not torch.equal(tchnet.load_model(tmp_path / "out").head.weight, before)


def test_the_gpu_recipes_run_in_turn(released_data, tmp_path):
    small_vit(head_size=20).save_pretrained(tmp_path / "vit")
    starts = {"tchnet_dino": tmp_path / "vit", "tchnet_mobile": "tchnet_mobile", "tchnet_tiny": "tchnet_tiny"}
    recipes = [
        write(tmp_path / f"{name}.toml", f'extends = "{RECIPES}/gpu/{name}.toml"\nweights = "{start}"')
        for name, start in starts.items()
    ]
    settings = ["--set", *QUICK, "crop=256", 'compile=""']
    main([*map(str, recipes), "--data", str(released_data), "--out", str(tmp_path / "out"), *settings])
    for name in ("tchnet_mobile", "tchnet_tiny"):
        model = tchnet.load_model(tmp_path / "out" / name)
        assert model.architecture == name and model.head_size
        assert not torch.equal(model.head.weight, tchnet.load_model(name).head.weight)
