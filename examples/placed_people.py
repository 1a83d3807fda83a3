"""Put people where the training data has none, or a model learns that grass means nobody."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import pil_to_tensor

from scenery import Rng, islands, log_uniform
from tchnet.datasets import CrowdDataset

_NEAR, _FAR = (36, 240), (13, 48)  # people's heights, in pixels
_FEW, _MANY = 5, 500


class PlacedPeople:
    """The transparent pictures and head points that cutouts.py wrote to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.people = []
        for sample in CrowdDataset(folder).samples:
            if sample.points is None or len(sample.points) != 1:
                raise ValueError(f"{sample.path}: a cut-out needs exactly one head point.")
            self.people.append((pil_to_tensor(Image.open(sample.path).convert("RGBA")), sample.points[0].numpy()))

    def few(self, canvas: Tensor, rng: Rng) -> np.ndarray:
        """Draw up to five on a (3,H,W) canvas in [0,255], and return the heads that stay in sight."""
        typical = log_uniform(rng, *_NEAR)
        heads = (rng.random((rng.integers(1, _FEW + 1), 2)) * canvas.shape[:0:-1]).astype(int)
        if rng.random() < 0.3:  # walking together
            together = heads[0] + rng.normal(0, typical * np.array([0.4, 0.1]), heads.shape).astype(int)
            heads = together[((together >= 0) & (together < canvas.shape[:0:-1])).all(1)]
        return self._draw_all(canvas, heads, typical, rng)

    def crowd(self, canvas: Tensor, rng: Rng) -> np.ndarray:
        """Like `few`, but a crowd seen from afar, on ground that is levelled as a square or a beach is."""
        typical, field = log_uniform(rng, *_FAR), islands((canvas.shape[2], canvas.shape[1]), rng)
        ground = (rng.uniform(70, 220) + rng.normal(0, 10, (3, 1, 1))).astype(np.float32)
        level = ((field + 0.5) * 8).clip(0, 1).astype(np.float32) * rng.uniform(0.6, 0.95)
        canvas.lerp_(torch.from_numpy(ground), torch.from_numpy(level))
        chances = (field + 0.5).clip(0).flatten().astype(float) ** rng.uniform(0.5, 3)
        number = min(_MANY, 1 + int((field > 0).sum() / typical**2 * log_uniform(rng, 0.7, 9)))
        rows, columns = np.divmod(rng.choice(field.size, number, p=chances / chances.sum()), field.shape[1])
        heads = self._draw_all(canvas, np.stack([columns, rows], axis=1), typical, rng)
        canvas.lerp_(F.avg_pool2d(canvas, 3, 1, 1, count_include_pad=False), rng.random())  # distance softens
        canvas.lerp_(canvas.mean(0), rng.random())  # and dulls
        return heads

    def _draw_all(self, canvas: Tensor, heads: np.ndarray, typical: float, rng: Rng) -> np.ndarray:
        """Draw the nearest last, and leave out the heads that they hide."""
        heads, seen = heads[heads[:, 1].argsort()], torch.zeros(canvas.shape[1:], dtype=torch.long)
        for index, head in enumerate(heads):
            person, corner = self._pose(typical * rng.uniform(0.8, 1.2), rng)
            left, top = head + corner
            person = person[:, max(0, -top) : canvas.shape[1] - top, max(0, -left) : canvas.shape[2] - left]
            box = tuple(slice(max(0, at), max(0, at) + side) for at, side in zip((top, left), person.shape[1:]))
            canvas[:, *box].lerp_(person[:3], person[3] / 255)
            seen[box].masked_fill_(person[3] > 127, index)
        return heads[seen.numpy()[heads[:, 1], heads[:, 0]] <= np.arange(len(heads))] + 0.5

    def _pose(self, height: float, rng: Rng) -> tuple[Tensor, np.ndarray]:
        """One person's (4,h,w) pixels, and their corner as seen from the head."""
        pixels, head = self.people[rng.integers(len(self.people))]
        zoom = height / pixels.shape[1] * np.array([rng.uniform(0.8, 1.15), 1])
        columns, rows = size = np.maximum(1, np.round(pixels.shape[:0:-1] * zoom)).astype(int)
        person = F.interpolate(pixels[None], (int(rows), int(columns)), mode="bilinear", antialias=True)[0].float()
        x, y = np.minimum(head * zoom, size - 1).astype(int)
        if rng.random() < 0.5:
            person, x = person.flip(2), columns - 1 - x
        if rng.random() < 0.3:
            _dye_hair(person[:3], x, y, rng)
        person[:3] = 255 * (person[:3] / 255) ** np.exp(rng.uniform(-0.4, 0.6))
        return person, -np.array([x, y])


def _dye_hair(person: Tensor, x: int, y: int, rng: Rng) -> None:
    """Lighten what is dark around the head, in place. Nearly everyone in Part B has black hair."""
    rows, columns = person.shape[1:]
    distance = torch.hypot(torch.arange(rows)[:, None] - float(y), torch.arange(columns) - float(x))
    hair = (2.5 - 20 * distance / rows).clamp(0, 1) * (1 - person.mean(0) / 130).clamp(0, 1)
    fair = torch.tensor([1, 0.8, 0.55]) ** rng.uniform(0, 1.5)  # from grey to ginger
    person.add_(hair * fair.view(3, 1, 1) * rng.uniform(50, 190)).clamp_(0, 255)
