import itertools
import json
import os
import shutil
import socket

import pytest
import timm
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file

import tchnet
from helpers import ROOT, python, small_model, write
from hub_server import local_hub


def test_bundled_and_saved_models_load_without_the_network(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("touched the network"))
    model = tchnet.TCHNet.from_pretrained("tchnet_mobile")
    assert torch.equal(timm.create_model("tchnet_mobile", pretrained=True).head.weight, model.head.weight)
    model.half().save_pretrained(tmp_path)
    assert load_file(tmp_path / "model.safetensors")["head.weight"].dtype == torch.float16
    assert tchnet.load_model(tmp_path).head.weight.dtype == torch.float32
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("version", [1, 2])
def test_a_folder_of_every_format_opens_whole(version):
    """These folders are never rewritten: every later release must open them and give the stored output."""
    for folder in sorted((ROOT / f"tests/models/format_{version}").iterdir()):
        stored = load_file(folder / "output.safetensors")
        torch.testing.assert_close(tchnet.load_model(folder)(stored["input"]), stored["density"], rtol=1e-4, atol=1e-6)


def test_missing_weights_list_those_that_exist():
    for load in (
        lambda: tchnet.create_model("tchnet_base", True),
        lambda: tchnet.CCTrans.from_pretrained("cctrans_base"),
    ):
        with pytest.raises(ValueError, match="tchnet_mobile, tchnet_tiny"):
            load()


def test_unusable_folders_say_why(mobile, tmp_path):
    with pytest.raises(FileNotFoundError, match="not a model folder"):
        tchnet.load_model(str(tmp_path / "absent"))
    mobile.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="holds a TCHNet"):
        tchnet.CCTrans.from_pretrained(tmp_path)
    weights, config = tmp_path / "model.safetensors", tmp_path / "config.json"
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(ValueError, match="damaged"):
        tchnet.load_model(tmp_path)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        tchnet.load_model(tmp_path)
    with pytest.raises(ValueError, match="optimized"):
        tchnet.optimize(mobile).save_pretrained(tmp_path)


def test_a_card_is_replaced_but_another_readme_is_kept(mobile, tmp_path):
    readme = tmp_path / "README.md"
    mobile.save_pretrained(tmp_path, details="old score")
    mobile.save_pretrained(tmp_path, details="new score")
    assert "new score" in readme.read_text() and "old score" not in readme.read_text()
    readme.write_text(readme.read_text().replace("new score", "edited score") + "\nMy notes\n")
    mobile.save_pretrained(tmp_path, details="third score", metadata={"license": "mit"})
    assert all(text in readme.read_text() for text in ("edited score", "My notes", "third score"))
    card = ModelCard.load(readme).data
    assert (card.license, card.pipeline_tag) == ("mit", "object-detection")
    readme.write_text("my project")
    mobile.save_pretrained(tmp_path)
    assert readme.read_text() == "my project"


def test_someone_elses_config_is_not_overwritten(tmp_path):
    write(tmp_path / "config.json", {"port": 80})
    with pytest.raises(ValueError, match="not ours"):
        small_model().save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"port": 80}']


@pytest.mark.parametrize("moves", [0, 1, 2])
def test_an_interrupted_save_leaves_the_earlier_model(tmp_path, monkeypatch, moves):
    small_model().save_pretrained(tmp_path)
    before, replace, calls = {path: path.read_bytes() for path in tmp_path.iterdir()}, os.replace, itertools.count()

    def interrupted(*paths):
        if next(calls) == moves:
            raise KeyboardInterrupt
        replace(*paths)

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        small_model(width=16).save_pretrained(tmp_path, details="new")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.parametrize("change", [{"tile_size": 2048}, {"levels": 7}, {"colour": 1}, {"branch_width": 10**5}, None])
def test_a_malformed_config_is_refused(tmp_path, change):
    folder = shutil.copytree(ROOT / "tests/models/format_1/cmt", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    write(folder / "config.json", config | {"model_args": change and config["model_args"] | change})
    with pytest.raises(ValueError, match=r"config\.json"):
        tchnet.load_model(folder)


ROUND_TRIP = """
import os, runpy, sys, torch, tchnet
from helpers import small_model
sys.argv[1:], script = ["someone"], sys.argv[1]
os.rename("copy/tchnet/weights/tchnet_dino", "dino")
runpy.run_path(script, run_name="__main__")
os.rename("copy/tchnet/weights/tchnet_mobile", "mobile")  # as if it were too large to bundle
print(tchnet.create_model("tchnet_mobile", pretrained=True).head.bias.item())

model = small_model()
model.push_to_hub("someone/counter")
os.mkdir("someone")
for loaded in (
    tchnet.TCHNet.from_pretrained("someone/counter", local_dir="kept"),
    tchnet.create_model("hf-hub:someone/counter"),
    tchnet.load_model("hf-hub:someone/counter@v1"),
    tchnet.load_model("kept"),
):
    assert torch.equal(loaded.head.weight, model.head.weight)
"""


def test_publish_push_and_download_with_the_real_client(mobile, tmp_path):
    package = shutil.copytree(ROOT / "tchnet", tmp_path / "copy/tchnet")
    with local_hub(tmp_path / "home") as (hub, environment):
        environment["PYTHONPATH"] = os.pathsep.join([str(package.parent), str(ROOT / "tests")])
        done = python("-c", ROUND_TRIP, ROOT / "examples/publish.py", env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == mobile.head.bias.item()
    table, repos = json.loads((package / "weights/hub.json").read_text()), hub.repos
    assert table == {name: f"someone/{name}" for name in ("tchnet_mobile", "tchnet_tiny")}
    assert set(repos["someone/tchnet_tiny"]["files"]) == {"config.json", "model.safetensors", "README.md"}
    assert repos["someone/counter"]["private"] and not repos["someone/tchnet_mobile"]["private"]
    assert b'from_pretrained("someone/counter")' in repos["someone/counter"]["files"]["README.md"]
    assert "/someone/counter/resolve/v1/config.json" in hub.requests
