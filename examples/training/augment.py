"""What other cameras do to a picture, as torchvision's v2 transforms."""

import io

import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode, v2

from tchnet.io.images import load_image, to_tensor

from .recipe import Recipe


def geometry(recipe: Recipe) -> v2.Transform:
    """Mirrors, and for some crops a camera on its side, upside down, or looking down through a wide lens."""
    smooth = {"interpolation": InterpolationMode.BILINEAR, "fill": 1}  # black corners, labelled as empty
    turns = [v2.RandomRotation((angle, angle)) for angle in (90, 180, 270)]
    turns += [v2.RandomRotation(50, **smooth), v2.RandomPerspective(0.35, 1.0, **smooth)]
    turn = v2.RandomApply([v2.RandomChoice(turns, [3, 1, 3, 3, 1])], recipe.turn_share)
    return v2.Compose([v2.RandomHorizontalFlip(), turn])


def photometry(recipe: Recipe) -> v2.Transform:
    """Colour changes, and each defect with the chance `degrade`, on uint8 pictures."""
    if not (chance := recipe.degrade):
        return v2.Identity()
    return v2.Compose(
        [
            v2.RandomApply([v2.ColorJitter(0.3, 0.3, 0.4)], 0.5),
            v2.RandomChoice([v2.Identity(), v2.RandomChannelPermutation()], [1 - chance / 2, chance / 2]),
            v2.RandomApply([v2.Grayscale(3), v2.RandomInvert(0.1)], 1.5 * chance),  # inverted, as a thermal camera
            v2.RandomApply([v2.GaussianBlur(7, (0.5, 1.8))], chance),
            v2.RandomApply([v2.ColorJitter((0.2, 0.6), saturation=(0.3, 1)), _noise], chance),  # night
            v2.RandomApply([_noise], chance / 2),
            v2.RandomApply([_jpeg], chance),
        ]
    )


def _noise(image: Tensor) -> Tensor:
    return (image + torch.randn(image.shape) * 8 * torch.rand(())).clamp(0, 255).byte()


def _jpeg(image: Tensor) -> Tensor:  # torchvision has deprecated its own codecs
    load_image(image).save(file := io.BytesIO(), "JPEG", quality=int(torch.randint(12, 61, ())))
    return to_tensor(load_image(file.getvalue()))
