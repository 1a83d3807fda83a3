import os
from pathlib import Path

import pytest
import torch

import tchnet
from helpers import SAMPLE, Brightness
from tchnet import cli
from tchnet.io.images import load_image

if "PYTEST_XDIST_WORKER" in os.environ:  # workers that compete for cores make each other's threads wait
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """Real datasets and the authors' outputs, which are not part of the project."""
    path = Path(os.environ.get("TCHNET_SHARED", Path(__file__).parents[2] / "shared"))
    if not (path / "oracles").is_dir():
        pytest.skip("needs the datasets and oracles in ../shared or $TCHNET_SHARED")
    return path


@pytest.fixture(scope="session")
def crowd_crops():
    """Four 96 px crops of dark heads on a mottled ground, with their points."""
    generator = torch.Generator().manual_seed(0)
    images = 0.6 + 0.3 * torch.rand(4, 3, 96, 96, generator=generator)
    targets = [3 + torch.rand(n, 2, generator=generator) * 90 for n in (12, 30, 45, 70)]
    for image, points in zip(images, targets):
        for x, y in points.long():
            image[:, y - 2 : y + 3, x - 2 : x + 3] = 0.1
    return images, targets


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command line, in an empty folder. It returns the status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda *args: (cli.main([str(arg) for arg in args]), *capsys.readouterr())


@pytest.fixture
def known(monkeypatch):
    """The commands count with `Brightness`."""
    for command in (cli.count, cli.evaluate, cli.label):
        monkeypatch.setattr(command, "open_model", lambda *_: Brightness())


@pytest.fixture(scope="session")
def mobile():
    return tchnet.create_model("tchnet_mobile", pretrained=True)


@pytest.fixture(scope="session")
def photo():
    return load_image(SAMPLE)
