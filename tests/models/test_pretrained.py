import json
import shutil
import socket
import subprocess
import sys

import pytest
import timm
import torch
from helpers import ROOT, SAMPLE
from hub_server import local_hub
from safetensors.torch import load_file

import tchnet


def test_bundled_and_saved_models_load_without_the_network(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(socket.socket, "connect", lambda *args: pytest.fail("touched the network"))
    model = tchnet.TCHNet.from_pretrained("tchnet_mobile")
    assert torch.equal(timm.create_model("tchnet_mobile", pretrained=True).head.weight, model.head.weight)
    model.half().save_pretrained(tmp_path)
    assert load_file(tmp_path / "model.safetensors")["head.weight"].dtype == torch.float16
    assert tchnet.load_model(tmp_path).head.weight.dtype == torch.float32
    assert capsys.readouterr() == ("", "")


def test_a_format_1_folder_opens_whole():
    """This folder is never rewritten: every later release must open it and give the stored output."""
    for folder in sorted((ROOT / "tests/models/format_1").iterdir()):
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
    readme.write_text("my project")
    mobile.save_pretrained(tmp_path)
    assert readme.read_text() == "my project"


ROUND_TRIP = """
import sys, timm, torch, tchnet
model = tchnet.TCHNet(backbone="resnet10t", width=8, branch_width=8)
model.push_to_hub("someone/counter")
for loaded in (tchnet.TCHNet.from_pretrained("someone/counter"), tchnet.create_model("hf-hub:someone/counter")):
    assert torch.equal(loaded.head.weight, model.head.weight)
by_name = tchnet.create_model("tchnet_mobile", pretrained=True)
print(tchnet.list_models(pretrained=True), tchnet.predict(by_name, sys.argv[1]).count)
"""


def test_publish_push_and_download_with_the_real_client(mobile, tmp_path):
    package = shutil.copytree(ROOT / "tchnet", tmp_path / "copy/tchnet")
    with local_hub(tmp_path / "home") as (repos, environment):

        def python(*args):
            env = environment | {"PYTHONPATH": str(package.parent)}
            done = subprocess.run([sys.executable, *args], env=env, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        python(ROOT / "examples/publish.py", "someone")
        table = json.loads((package / "weights/hub.json").read_text())
        assert table == {name: f"someone/{name}" for name in ("tchnet_mobile", "tchnet_tiny")}
        assert set(repos["someone/tchnet_tiny"]["files"]) == {
            "config.json",
            "model.safetensors",
            "README.md",
            "counts.png",
        }
        shutil.rmtree(package / "weights/tchnet_mobile")  # as if it were too large to bundle
        names, count = python("-c", ROUND_TRIP, SAMPLE).rsplit(maxsplit=1)
    assert "tchnet_mobile" in names and float(count) == pytest.approx(tchnet.predict(mobile, SAMPLE).count, rel=1e-4)
    assert repos["someone/counter"]["private"] and not repos["someone/tchnet_mobile"]["private"]
    assert b'from_pretrained("someone/counter")' in repos["someone/counter"]["files"]["README.md"]
