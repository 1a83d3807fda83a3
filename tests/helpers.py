"""Small things that several test files build."""

import json
import os
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from scipy.io import savemat
from torch import nn

import tchnet

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "docs/sample.jpg"
SMALL_CMT = {"stem_width": 6, "widths": [8, 16, 32, 64], "depths": [1, 2, 2, 1], "mlp_ratio": 3.6}
SMALL_TWINS = {"depths": [2, 2, 2, 2], "embed_dims": [16, 32, 64, 128]}


class Brightness(nn.Module):
    """A counter whose answer is known: each white pixel is 1/64 of a person."""

    def __init__(self, tile_size=None):
        super().__init__()
        self.tile_size, self.shapes = tile_size, []

    def forward(self, images):
        self.shapes.append(tuple(images.shape))
        return F.avg_pool2d(images[:, :1], 8, ceil_mode=True, divisor_override=64)


class Discs(Brightness):
    """A counter of equal white discs, which measures their diameter as their area over a quarter of their outline."""

    head_size = 20.0

    def density_and_sizes(self, images):
        area, white = super().forward(images) * 64, images[:, :1]
        outline = torch.hypot(*torch.gradient(white, dim=(2, 3))).sum((1, 2, 3), keepdim=True)
        size = (4 * white.sum((1, 2, 3), keepdim=True) + 1e-3) / (outline + 1e-3)
        return [area / (torch.pi / 4 * size**2), size.expand_as(area)]

    def forward(self, images):
        return self.density_and_sizes(images)[0]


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


def write_video(path, image, frames=7, rate=5, codec="mpeg4", **options):
    """`image` is a picture, which turns a little in each frame, or a function of the frame's number."""
    draw = image if callable(image) else image.rotate
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options, width=draw(0).width, height=draw(0).height)
        for i in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_image(draw(i))))
        container.mux(stream.encode())
    return path


def grey(level, size=(64, 48)):
    return Image.new("RGB", size, (level,) * 3)


def discs(size, diameter, places):
    """White discs on black, around places given as shares of the width and height."""
    picture = Image.new("RGB", size)
    for place in places:
        ImageDraw.Draw(picture).circle(tuple(np.multiply(place, size)), diameter / 2, "white")
    return picture


def write(path, content):
    """Text, a MATLAB file or JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mat":
        savemat(path, content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def small_model(**arguments):
    """A counter with random weights that is quick to run, save and export."""
    args = {"backbone": "test_resnet", "width": 8, "branch_width": 4}
    return scramble_norms(tchnet.TCHNet(**args | arguments))


def small_vit(**arguments):
    args = {"depth": 3, "embed_dim": 24, "num_heads": 2, "img_size": 56}
    return small_model(backbone="vit_small_patch14_reg4_dinov2.lvd142m", backbone_args=args, **arguments)


def python(*args, **options):
    """Run Python in another process, which sees the checkout, the examples and these helpers."""
    return subprocess.run(**python_call(*args) | {"capture_output": True, "timeout": 200} | options)


def python_call(*args):
    paths = os.pathsep.join(str(ROOT / name) for name in ("", "examples", "tests"))
    return {"args": [sys.executable, *map(str, args)], "env": os.environ | {"PYTHONPATH": paths}, "text": True}
