"""Small things that several test files build."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "docs/sample.jpg"
SMALL_CMT = {"stem_width": 6, "widths": [8, 16, 32, 64], "depths": [1, 2, 2, 1], "mlp_ratio": 3.6}


class Brightness(nn.Module):
    """A counter whose answer is known: each white pixel is 1/64 of a person."""

    def __init__(self, tile_size=None):
        super().__init__()
        self.tile_size, self.shapes = tile_size, []

    def forward(self, images):
        self.shapes.append(tuple(images.shape))
        return F.avg_pool2d(images[:, :1], 8, ceil_mode=True, divisor_override=64)


def scramble_norms(model):
    """Give every BatchNorm values that a wrong fold would show."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.8, 1.3)
            module.weight.data.mul_(torch.empty_like(module.weight).uniform_(0.8, 1.2))
            module.bias.data.normal_(0, 0.1)
    return model.eval()


def write_picture(path, size=(64, 48), seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)).save(path)
    return path


def write_scene(folder, pictures=10, size=(96, 72)):
    """A CSV dataset in which picture i has i people."""
    rng, rows = np.random.default_rng(0), ["image,x,y"]
    for i in range(pictures):
        write_picture(folder / f"{i}.png", size, i)
        rows += [f"{i}.png,{x:.1f},{y:.1f}" for x, y in rng.random((i, 2)) * size] or [f"{i}.png,,"]
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def write_video(path, image, frames=7, rate=5, codec="mpeg4"):
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate, width=image.width, height=image.height)
        for i in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_image(image.rotate(i))))
        container.mux(stream.encode())
    return path


def write_cutouts(folder):
    """One person as cutouts.py writes them: a red head, off centre, on a blue body."""
    folder.mkdir(exist_ok=True)
    person = Image.new("RGBA", (40, 100))
    person.paste((0, 0, 255, 255), (0, 16, 40, 100))
    person.paste((255, 0, 0, 255), (2, 0, 18, 16))
    person.save(folder / "person.png")
    (folder / "labels.csv").write_text("image,x,y\nperson.png,10,8\n")
    return folder
