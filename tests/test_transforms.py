import pytest
import torch
from torchvision.transforms import v2

from helpers import discs, write
from tchnet.datasets import CrowdDataset, collate
from tchnet.transforms import RandomHeadCrop


@pytest.mark.parametrize("seed", range(8))
def test_points_follow_the_picture_into_a_batch(tmp_path, seed):
    torch.manual_seed(seed)
    places = (0.1 + 0.8 * torch.rand(12, 2)).tolist()
    discs((200, 100), 9, places).save(tmp_path / "a.png")
    write(tmp_path / "l.csv", "image,x,y\n" + "".join(f"a.png,{x * 200},{y * 100}\n" for x, y in places))
    steps = [v2.RandomResize(80, 160), v2.RandomHorizontalFlip(), v2.RandomRotation(10), RandomHeadCrop(96, 1)]
    dataset = CrowdDataset(tmp_path, transform=v2.Compose(steps))
    images, targets = collate([dataset[0] for _ in range(4)])
    assert images.shape[:2] == (4, 3) and images.shape[2] <= images.shape[3] == 96
    for image, points in zip(images, targets):
        assert len(points) and image[0, points[:, 1].long(), points[:, 0].long()].min() > 0.9
