"""Put a few people where the training data has none, or a model learns that grass means nobody."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from tchnet.datasets import CrowdDataset

_HEIGHTS = (36, 240)  # pixels
_MOST = 5


class LonePeople:
    """The transparent pictures and head points that cutouts.py wrote to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.people = []
        for sample in CrowdDataset(folder).samples:
            if sample.points is None or len(sample.points) != 1:
                raise ValueError(f"{sample.path}: a cut-out needs exactly one head point.")
            self.people.append((pil_to_tensor(Image.open(sample.path).convert("RGBA")), sample.points[0].numpy()))

    def place(self, canvas: Tensor, rng: np.random.Generator) -> np.ndarray:
        """Draw some on a (3,H,W) canvas in [0,255], the nearest last, and return the heads that stay in sight."""
        typical = np.exp(rng.uniform(*np.log(_HEIGHTS)))
        heads = (rng.random((rng.integers(1, _MOST + 1), 2)) * canvas.shape[:0:-1]).astype(int)
        if rng.random() < 0.3:  # walking together
            together = heads[0] + rng.normal(0, typical * np.array([0.4, 0.1]), heads.shape).astype(int)
            heads = together[((together >= 0) & (together < canvas.shape[:0:-1])).all(1)]
        heads = heads[heads[:, 1].argsort()]
        seen = np.ones(len(heads), bool)
        for index, head in enumerate(heads):
            cover = self._draw(canvas, head, typical * rng.uniform(0.8, 1.2), rng)
            seen[:index] &= cover[heads[:index, 1], heads[:index, 0]].numpy() < 0.5
        return heads[seen] + 0.5

    def _draw(self, canvas: Tensor, head: np.ndarray, height: float, rng: np.random.Generator) -> Tensor:
        """Draw one person with the head at `head`, and return how much of each pixel that covers."""
        pixels, own_head = self.people[rng.integers(len(self.people))]
        zoom = height / pixels.shape[1] * np.array([rng.uniform(0.8, 1.15), 1])
        columns, rows = size = np.maximum(1, np.round(pixels.shape[:0:-1] * zoom)).astype(int)
        person = F.interpolate(pixels[None].float(), (int(rows), int(columns)), mode="bilinear", antialias=True)[0]
        person.clamp_(0, 255)
        x, y = np.minimum(own_head * zoom, size - 1).astype(int)
        if rng.random() < 0.5:
            person, x = person.flip(2), columns - 1 - x
        if rng.random() < 0.3:
            _dye_hair(person[:3], x, y, rng)
        left, top = int(head[0] - x), int(head[1] - y)
        layer = F.pad(person, (left, canvas.shape[2] - left - columns, top, canvas.shape[1] - top - rows))
        colour, cover = 255 * (layer[:3] / 255) ** np.exp(rng.uniform(-0.4, 0.6)), layer[3] / 255
        canvas.copy_(torch.lerp(canvas, colour.to(canvas.device), cover.to(canvas.device)))
        return cover


def _dye_hair(person: Tensor, x: int, y: int, rng: np.random.Generator) -> None:
    """Lighten what is dark around the head, in place. Nearly everyone in Part B has black hair."""
    rows, columns = person.shape[1:]
    distance = torch.hypot(torch.arange(rows)[:, None] - float(y), torch.arange(columns) - float(x))
    hair = (2.5 - 20 * distance / rows).clamp(0, 1) * (1 - person.mean(0) / 130).clamp(0, 1)
    fair = torch.tensor([1, 0.8, 0.55]) ** rng.uniform(0, 1.5)  # from grey to ginger
    person.add_(hair * fair.view(3, 1, 1) * rng.uniform(50, 190)).clamp_(0, 255)
