"""Ways to draw a square picture with nobody in it, for negatives.py."""

import string
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from tchnet.images import load_image

SIDE = 448
Rng = np.random.Generator


@cache
def _open(path: Path) -> Image.Image:
    image = load_image(path)
    image.thumbnail((2560, 2560))
    return image


def _colour(rng: Rng, spread: float = 40) -> tuple[int, ...]:
    return tuple(int(value) for value in (rng.uniform(0, 255) + rng.normal(0, spread, 3)).clip(0, 255))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def cut_photo(path: Path, rng: Rng) -> Image.Image:
    image = _open(path)
    side = min(image.size) * log_uniform(rng, 0.2, 1)
    left, top = rng.random(2) * (np.array(image.size) - side)
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))


def lay_texture(path: Path, rng: Rng) -> Image.Image:
    """A texture, repeated and seen at a slant."""
    repeat = int(log_uniform(rng, 180, 1600))
    tile = np.asarray(_open(path).resize((repeat, repeat)))
    plane = Image.fromarray(np.pad(tile, ((0, 1800 - repeat), (0, 1800 - repeat), (0, 0)), mode="wrap"))
    near, far = 450, rng.uniform(450, 900)
    corners = (900 - far, 0, 900 - near, 900, 900 + near, 900, 900 + far, 0)
    view = plane.transform((2 * SIDE, 2 * SIDE), Image.Transform.QUAD, corners, Image.Resampling.BILINEAR)
    return view.reduce(2)


def scatter(background: Image.Image, paths: list[Path], rng: Rng) -> Image.Image:
    """A flock, a heap of fruit or a tray of coins: many copies of a few things."""
    size = log_uniform(rng, 14, 220)
    things = [ImageOps.contain(Image.open(path).convert("RGBA"), (int(size * 1.3),) * 2) for path in paths]
    for _ in range(1 + int(min(900, (SIDE / size) ** 2 * log_uniform(rng, 0.15, 2)))):
        thing = things[rng.integers(len(things))].rotate(rng.normal(0, 15), Image.Resampling.BILINEAR, expand=True)
        thing = ImageOps.scale(thing, max(rng.uniform(0.55, 1), 1 / min(thing.size)))
        left, top = (int(value) for value in rng.uniform(-size / 2, SIDE, 2))
        background.paste(thing, (left, top), thing)
    return background


@cache
def open_sprite(path: Path) -> Image.Image:
    return ImageOps.contain(Image.open(path).convert("RGBA"), (256, 256))


def repaint(image: Image.Image, rng: Rng) -> Image.Image:
    """Turn the hues and change the saturation, since a crowd is the only many-coloured texture in ShanghaiTech."""
    grey, cross = np.full((3, 3), 1 / 3), np.cross(np.eye(3), np.ones(3) / np.sqrt(3))
    turn = rng.normal(0, 1.2)
    mix = grey + log_uniform(rng, 0.4, 2.5) * (np.cos(turn) * (np.eye(3) - grey) + np.sin(turn) * cross)
    pixels = np.array(image)
    pixels[..., :3] = (pixels[..., :3] @ mix).clip(0, 255)
    return Image.fromarray(pixels)


def grow(ground: Image.Image, paths: list[Path], rng: Rng) -> Image.Image:
    """A meadow or a thicket: a few kinds of plant that shrink with distance, as a crowd does."""
    kinds = [repaint(open_sprite(path), rng) if rng.random() < 0.5 else open_sprite(path) for path in paths]
    sizes = [1.0] + [log_uniform(rng, 0.12, 1) for _ in paths[1:]]

    @cache
    def plant(kind: int, side: int, light: int, flip: bool) -> Image.Image:
        image = ImageEnhance.Brightness(kinds[kind].resize((side, side), Image.Resampling.BILINEAR)).enhance(light / 4)
        return ImageOps.mirror(image) if flip else image

    near, far, cover = log_uniform(rng, 24, 200), rng.uniform(0.1, 1), rng.uniform(1, 4)
    ground = ImageEnhance.Brightness(ground).enhance(rng.uniform(0.3, 1))
    y = rng.choice([0, rng.uniform(0, SIDE / 2)])
    while y < SIDE + near / 2:
        size = max(14, near * (far + (1 - far) * y / SIDE))
        kind = rng.integers(len(kinds))
        side = max(3, round(1.2 ** round(np.log(size * sizes[kind] * rng.uniform(0.7, 1.3)) / np.log(1.2))))
        image = plant(kind, side, rng.integers(2, 8), rng.random() < 0.5)
        ground.paste(image, (int(rng.uniform(-side, SIDE)), int(y - size * rng.uniform(0.6, 1))), image)
        y += size**2 / SIDE / cover / len(kinds)
    ground = ImageEnhance.Color(ground).enhance(rng.uniform(0.25, 1))
    focus = Image.linear_gradient("L").resize(ground.size).rotate(180 * int(rng.integers(2)))
    return Image.composite(ground, ground.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5) ** 2)), focus)


def islands(size: tuple[int, int], rng: Rng) -> np.ndarray:
    """A smooth (H,W) field that is positive in a few level islands, which cover a tenth to a half of it."""
    levels = Image.fromarray(rng.normal(size=(rng.integers(3, 9), rng.integers(2, 5))).astype(np.float32))
    height = np.asarray(levels.resize(size, Image.Resampling.BICUBIC))
    return height - np.quantile(height, rng.uniform(0.5, 0.9))


def inlay(background: Image.Image, patch: Image.Image, rng: Rng) -> Image.Image:
    """Show `patch`, made finer and duller, in islands, as a distant crowd lies in a scene."""
    shrink, scene = int(rng.integers(1, 3)), np.asarray(background)
    pixels = np.tile(np.asarray(patch.reduce(shrink)), (shrink, shrink, 1))
    pixels = pixels * rng.uniform(0.4, 1) + rng.uniform(0, 0.3) * scene.mean((0, 1))
    pixels = pixels * np.exp(rng.uniform(-0.05, 0.2) * np.array([1, 0, -1]))  # skin is warm
    mask = (islands(background.size, rng) * log_uniform(rng, 2, 40)).clip(0, 1)[..., None]
    return Image.fromarray((mask * pixels + (1 - mask) * scene).clip(0, 255).astype(np.uint8))


def _prop(rng: Rng) -> Image.Image:
    """An upright thing of sticks, blocks and discs, like a post, a bin or a lamp."""
    image = Image.new("RGBA", (128, 256))
    draw, paints = ImageDraw.Draw(image), [_colour(rng, 60), _colour(rng, 10), (25, 25, 30)]
    levels = np.sort([0, 255, *rng.uniform(20, 200, rng.integers(1, 4))])
    for top, bottom in pairwise(levels):
        paint, shape = paints[rng.integers(3)], rng.integers(4)
        upper, lower = (log_uniform(rng, 4, 60) for _ in range(2))
        if shape == 0:
            draw.ellipse((64 - upper, top, 64 + upper, bottom + 4), paint)
        elif shape == 1:
            for side in np.linspace(-1, 1, rng.integers(2, 5)):
                draw.line((64 + side * upper, top, 64 + side * lower, bottom), paint, int(rng.integers(3, 12)))
        else:
            lower = upper if shape == 2 else lower
            draw.polygon((64 - upper, top, 64 + upper, top, 64 + lower, bottom, 64 - lower, bottom), paint)
    light = Image.fromarray(rng.normal(1, 0.25, (rng.integers(2, 24), rng.integers(2, 10))).astype(np.float32))
    pixels = np.array(image)
    pixels[..., :3] = (pixels[..., :3] * np.asarray(light.resize(image.size))[..., None]).clip(0, 255)
    return Image.fromarray(pixels)


def furnish(ground: Image.Image, paths: list[Path], rng: Rng) -> Image.Image:
    """Stand things about at a person's size, or whatever stands alone would be taken for a placed person."""
    typical = log_uniform(rng, 28, 160)
    for _ in range(2 + int(min(40, (SIDE / typical) ** 2 * rng.uniform(0.1, 0.6)))):
        thing = _prop(rng) if rng.random() < 0.5 else open_sprite(paths[rng.integers(len(paths))])
        height = typical * rng.uniform(0.6, 1.4)
        width = height * min(1.3, thing.width / thing.height) * rng.uniform(0.5, 1.1)
        thing = thing.resize((max(2, int(width)), int(height)), Image.Resampling.BILINEAR)
        thing = ImageEnhance.Brightness(thing).enhance(rng.uniform(0.5, 1.2))
        ground.paste(thing, (int(rng.uniform(0, SIDE - width)), int(rng.uniform(0, SIDE - height / 2))), thing)
    return ground


def _bump(rng: Rng) -> Image.Image:
    """The light and shade of a stone or a hollow, to lay over any ground."""
    y, x = np.mgrid[-1:1:32j, -1:1:32j] + rng.normal(0, 0.1, (2, 1, 1))
    radius, slope = np.hypot(x, y), rng.normal(0, 1.5, 2)
    light = (slope[0] * x + slope[1] * y) * np.cos(rng.uniform(0, 5) * radius) + rng.normal(0, 0.6)
    cover = np.abs(light).clip(0, 1) * (3 - 3.3 * radius).clip(0, 1)
    return Image.fromarray((255 * np.dstack([light > 0] * 3 + [cover])).astype(np.uint8))


def speckle(ground: Image.Image, paths: list[Path], rng: Rng) -> Image.Image:
    """Strew small things on level ground, or every speck would be taken for one of a placed distant crowd."""
    ground = Image.blend(ground, Image.new("RGB", ground.size, _colour(rng, 10)), rng.uniform(0.3, 0.95))
    things = [[_bump(rng), _bump(rng), open_sprite(path)][rng.integers(3)] for path in paths[: rng.integers(2, 9)]]
    typical, field, strewn = log_uniform(rng, 4, 28), islands(ground.size, rng), ground.copy()
    for x, y in rng.integers(SIDE, size=(int(min(1500, (SIDE / typical) ** 2 * log_uniform(rng, 0.03, 2))), 2)):
        if field[y, x] + rng.normal(0.3, 0.5) > 0:
            width, height = (max(2, int(side)) for side in typical * rng.lognormal(0, 0.35) * rng.uniform(0.7, 1.3, 2))
            thing = things[rng.integers(len(things))].resize((width, height), Image.Resampling.BILINEAR)
            strewn.paste(thing, (int(x), int(y)), thing)
    return Image.blend(ground, strewn, rng.uniform(0.3, 1)).filter(ImageFilter.GaussianBlur(rng.random()))


def noise(rng: Rng) -> Image.Image:
    """From white noise to clouds, or a blank frame."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 1 / SIDE
    white = rng.normal(size=(3, SIDE, SIDE)) * rng.random() + rng.normal(size=(SIDE, SIDE))
    field = np.fft.irfft2(np.fft.rfft2(white) / frequency ** rng.uniform(0, 1.6))
    field = (field - field.mean()) / field.std() * rng.choice([0, 4, 20, 50, 80])
    return Image.fromarray((field.transpose(1, 2, 0) + _colour(rng)).clip(0, 255).astype(np.uint8))


def pebbles(rng: Rng) -> Image.Image:
    """Overlapping lit blobs, like gravel, beads or leaves."""
    image, size, base, spread = noise(rng), log_uniform(rng, 5, 60), np.array(_colour(rng, 25)), rng.uniform(0, 40)
    y, x = np.mgrid[-1:1:48j, -1:1:48j]
    light, gloss = rng.normal(0, 0.3, 2), rng.uniform(0, 0.7)
    shade = (1.15 - gloss * (x**2 + y**2) + light[0] * x + light[1] * y)[..., None]
    for _ in range(int(min(4000, (SIDE / size) ** 2 * rng.uniform(0.3, 3)))):
        colour = (base + rng.normal(0, spread, 3)) * rng.uniform(0.5, 1.4)
        edge = 0.9 + 0.1 * np.cos(rng.integers(2, 6) * np.arctan2(y, x) + rng.uniform(0, 6))
        blob = np.dstack([(shade * colour).clip(0, 255), 255 * (np.hypot(x, y) < edge)]).astype(np.uint8)
        width, height = (max(2, int(side)) for side in size * rng.uniform(0.6, 1.4, 2))
        sprite = Image.fromarray(blob).resize((width, height), Image.Resampling.BILINEAR)
        image.paste(sprite, (int(rng.integers(-width, SIDE)), int(rng.integers(-height, SIDE))), sprite)
    return image


def strokes(rng: Rng) -> Image.Image:
    """Short lines, like grass, straw or fur."""
    image, base, length = noise(rng).resize((2 * SIDE,) * 2), np.array(_colour(rng)), log_uniform(rng, 10, 120)
    draw, direction, disorder = ImageDraw.Draw(image), rng.uniform(0, 3), rng.uniform(0.1, 2)
    for x, y, turn, light in rng.random((int(rng.integers(1000, 9000)), 4)):
        angle, x, y = direction + turn * disorder, x * 2 * SIDE, y * 2 * SIDE
        colour = tuple(int(value) for value in (base * (0.2 + 1.5 * light)).clip(0, 255))
        draw.line((x, y, x + length * np.cos(angle), y + length * np.sin(angle)), colour, int(rng.integers(1, 7)))
    return image.reduce(2)


def text(rng: Rng) -> Image.Image:
    image, size = noise(rng), int(log_uniform(rng, 8, 70))
    draw, font, colour = ImageDraw.Draw(image), ImageFont.load_default(size), _colour(rng)
    letters = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 18)
    for top in range(0, SIDE, int(size * rng.uniform(1.1, 2))):
        draw.text((0, top), "".join(rng.choice(letters, 3 * SIDE // size)), colour, font)
    return image


def pattern(rng: Rng) -> Image.Image:
    """A regular grid of dots or squares, like fabric, windows or empty seats."""
    image, step, fill = noise(rng).resize((2 * SIDE,) * 2), int(log_uniform(rng, 12, 140)), rng.uniform(0.3, 0.9, 2)
    draw, colour, stagger = ImageDraw.Draw(image), _colour(rng), rng.integers(2) * step // 2
    shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
    for row, top in enumerate(range(0, 2 * SIDE, step)):
        for left in range(-(row % 2) * stagger, 2 * SIDE, step):
            shape((left, top, left + step * fill[0], top + step * fill[1]), colour)
    return image.rotate(rng.normal(0, 8), Image.Resampling.BILINEAR).reduce(2)


GENERATORS: list[Callable[[Rng], Image.Image]] = [noise, noise, pebbles, pebbles, strokes, text, pattern]
