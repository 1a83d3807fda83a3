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
    """Two 128 px crops of training pictures, with their heads."""
    dataset, corner = tchnet.datasets.CrowdDataset(part_a, "train"), 200
    items = [dataset[i] for i in (0, 3)]
    images = torch.stack([image[:, corner : corner + 128, corner : corner + 128] for image, _ in items])
    return images, [points - corner for _, points in items]


@pytest.fixture(scope="session")
def mobile():
    return tchnet.create_model("tchnet_mobile", pretrained=True)


@pytest.fixture(scope="session")
def photo():
    return load_image(SAMPLE)
