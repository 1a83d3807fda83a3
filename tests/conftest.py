import os
from pathlib import Path

import pytest
import torch
from helpers import SAMPLE

import tchnet
from tchnet.images import load_image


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
def part_a(shared):
    return shared / "data/ShanghaiTech/part_A_final"


@pytest.fixture(scope="session")
def part_b(shared):
    return shared / "data/ShanghaiTech/part_B_final"


@pytest.fixture(scope="session")
def real_crops(part_a):
    """Four 96 px crops from the thick of a crowd, with their heads."""
    dataset, images, targets = tchnet.datasets.CrowdDataset(part_a, "train"), [], []
    for image, points in (dataset[i] for i in range(1, 5)):
        left, top = corner = (points.median(0).values - 48).clamp_min(0).long()
        images.append(image[:, top : top + 96, left : left + 96])
        targets.append(points - corner)
    return torch.stack(images), targets


@pytest.fixture(scope="session")
def mobile():
    return tchnet.create_model("tchnet_mobile", pretrained=True)


@pytest.fixture(scope="session")
def photo():
    return load_image(SAMPLE)
