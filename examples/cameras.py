"""What real cameras do to a picture, for a (B,3,H,W) batch in [0,1] on any device."""

import math
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recipe import Recipe
from scenery import log_uniform


def photograph(images: Tensor, recipe: Recipe, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The batch with the recipe's colour changes and defects, and the same batch without the defects."""
    clean = recolour(images, recipe.colour) if recipe.colour else images
    images = degrade(clean, recipe.degrade, rng) if recipe.degrade else clean
    return images.contiguous(memory_format=torch.channels_last), clean.contiguous(memory_format=torch.channels_last)


def recolour(images: Tensor, strength: float) -> Tensor:
    """Change each picture's brightness, contrast, saturation and white balance."""
    gain, gamma, saturation = (torch.rand(3, len(images), 1, 1, 1, device=images.device) * 2 - 1) * strength
    balance = (torch.rand(len(images), 3, 1, 1, device=images.device) * 2 - 1) * strength / 4
    grey = images.mean(1, keepdim=True)
    return (torch.lerp(grey, images, 1 + 2 * saturation) * (gain + balance).exp()).clamp_(0, 1).pow_(gamma.exp())


def degrade(images: Tensor, chance: float, rng: np.random.Generator) -> Tensor:
    """Apply each defect, in a camera's order, to its own random share of the batch."""
    images = images.clone()
    for defect in (_blur, _low_light, _grey, _film, _sharpen, _low_resolution, _jpeg):
        chosen = torch.from_numpy(np.flatnonzero(rng.random(len(images)) < chance))
        if len(chosen):
            chosen = chosen.to(images.device, non_blocking=images.is_cuda)
            images[chosen] = defect(images[chosen], rng).clamp_(0, 1)
    return images


def _blur(images: Tensor, rng: np.random.Generator) -> Tensor:
    sigma = rng.uniform(0.4, 2.8)
    for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):  # unequal along the axes, as motion is
        spread = sigma * rng.uniform(0.7, 1.3)
        taps = (-(torch.arange(-8, 9, device=images.device) ** 2) / (2 * spread**2)).softmax(0)
        padded = F.pad(images, (0, 0, 8, 8) if shape[2] == -1 else (8, 8, 0, 0), mode="replicate")
        images = F.conv2d(padded, taps.view(shape).repeat(3, 1, 1, 1), groups=3)
    return images


def _low_resolution(images: Tensor, rng: np.random.Generator) -> Tensor:
    factor = rng.uniform(0.35, 0.8)
    size = [max(1, round(side * factor)) for side in images.shape[2:]]
    small = F.interpolate(images, size, mode="bilinear", antialias=bool(rng.random() < 0.6))
    small = _jpeg(small, rng) if rng.random() < 0.6 else small  # predict enlarges a small picture's blocks with it
    return F.interpolate(small, images.shape[2:], mode="bilinear")


def _low_light(images: Tensor, rng: np.random.Generator) -> Tensor:
    dim = images * rng.uniform(0.25, 1.0)
    return dim + torch.randn_like(dim) * (dim + 0.05).sqrt() * rng.uniform(0.01, 0.08)


def _grey(images: Tensor, rng: np.random.Generator) -> Tensor:
    return images.mean(1, keepdim=True).repeat(1, 3, 1, 1)


def _film(images: Tensor, rng: np.random.Generator) -> Tensor:
    """Grey with harsh tones, as in old prints; or with the tones reversed, as in thermal pictures."""
    grey = torch.sigmoid((_grey(images, rng) - rng.uniform(0.15, 0.55)) * rng.uniform(4, 10))
    return 1 - grey if rng.random() < 0.25 else grey


def _sharpen(images: Tensor, rng: np.random.Generator) -> Tensor:
    return torch.lerp(F.avg_pool2d(images, 3, 1, 1, count_include_pad=False), images, rng.uniform(1.5, 3.5))


@cache
def _jpeg_tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    k = torch.arange(8.0)
    dct = torch.cos((2 * k + 1) * k[:, None] * math.pi / 16) / 2
    dct[0] /= math.sqrt(2)
    frequency = k + k[:, None]  # the steps below are a smooth fit to the standard's tables
    chroma = (17 + 3.5 * frequency**2).clamp_max(99)
    steps = torch.stack([(12 + 1.1 * frequency**2).clamp_max(110), chroma, chroma]).view(3, 1, 1, 8, 8) / 255
    to_ycc = torch.tensor([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
    return dct.to(device), steps.to(device), to_ycc.to(device), to_ycc.inverse().to(device)


def _jpeg(images: Tensor, rng: np.random.Generator) -> Tensor:
    dct, steps, to_ycc, to_rgb = _jpeg_tables(images.device)
    steps = steps * log_uniform(rng, 0.6, 5)  # qualities from 70 down to 10
    height, width = images.shape[2:]
    ycc = torch.einsum("dc,bchw->bdhw", to_ycc, F.pad(images, (0, -width % 8, 0, -height % 8)))
    blocks = ycc.unfold(2, 8, 8).unfold(3, 8, 8)  # (B,3,rows,columns,8,8)
    basis = torch.kron(dct, dct)
    blocks = ((blocks.flatten(4) @ basis.T / steps.flatten(3)).round() * steps.flatten(3) @ basis).unflatten(4, (8, 8))
    ycc = blocks.transpose(3, 4).flatten(4).flatten(2, 3)[..., :height, :width]
    return torch.einsum("dc,bchw->bdhw", to_rgb, ycc)
