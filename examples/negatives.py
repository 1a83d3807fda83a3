"""Make pictures of nobody, so that a model learns that grass and gravel are not crowds.

    for p in $(python examples/negatives.py --list); do apt-get download $p && dpkg -x ${p}_*.deb $p; done
    python examples/negatives.py --packages . --out data/nobody [--mine MODEL]

The pictures are cut from Debian 12's wallpapers and game textures, or generated. labels.csv records each one's
source and licence. With --mine, every second one is that of five candidates in which MODEL sees the most people.
"""

import argparse
import csv
import re
import string
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from tqdm import tqdm

import tchnet
from tchnet.images import IMAGE_SUFFIXES, list_files, load_image

SIDE = 448
Rng = np.random.Generator

_SURFACES = "grass|grav|rock|stone|sand|dirt|moss|lea[fv]|bush|brick|wood|fabric|carpet|cobble|pav|tile|roof|bark|hay"
_OBJECTS = "animals/(birds|fish|insects|mammals)|food|household|plants|symbols/money|town/(houses|roadsigns)|vehicles"
_LANDS = "badlands|beach|canyon|desert|dune|fields|fog|forest|hills|lava|mountain|snow|valley|water"
# Package: its kind, the files to take, and the licences in its Debian copyright file.
PACKAGES = {
    "gnome-backgrounds": ("photo", r"backgrounds/.*-l\.", "CC-BY-SA-3.0"),
    "lomiri-wallpapers-20.04": ("photo", "backgrounds/", "CC-BY-4.0, CC-BY-SA-3.0/4.0, CC0"),
    "mate-backgrounds": ("photo", "mate/nature/", "GPL-2+, CC-BY-SA-4.0"),
    "plasma-workspace-wallpapers": ("photo", r"(?<!Autumn)(?<!SafeLanding)/contents/images/(2560|5120)x", "GPL-2+"),
    "ukui-wallpapers": ("photo", "backgrounds/", "CC-BY-SA-3.0"),
    "palapeli-data": ("photo", r"collection/.*\.jpg", "GFDL-1.2+, CC0, GPL-2+"),
    "endless-sky-high-dpi": ("photo", rf"land/({_LANDS})\d", "public domain, CC-BY-SA-3.0/4.0"),
    "cube2-data": ("texture", rf"(?i)({_SURFACES})[^/]*_(col|cc)\.jpg", "CC-BY-3.0, CC-BY-SA-3.0"),
    "supertuxkart-data": (
        "texture",
        rf"(?i)/[^/]*({_SURFACES})(?!.*(gloss|normal|_nm|mask))[^/]*$",
        "CC-BY(-SA), CC0, GPL",
    ),
    "tuxpaint-stamps-default": ("object", rf"stamps/({_OBJECTS})/(?!.*cartoon).*\.png", "GPL-2"),
}


@cache
def _open(path: Path) -> Image.Image:
    image = load_image(path)
    image.thumbnail((2560, 2560))
    return image


def _colour(rng: Rng, spread: float = 40) -> tuple[int, ...]:
    return tuple(int(value) for value in (rng.uniform(0, 255) + rng.normal(0, spread, 3)).clip(0, 255))


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def cut_photo(path: Path, rng: Rng) -> Image.Image:
    image = _open(path)
    side = min(image.size) * _log_uniform(rng, 0.2, 1)
    left, top = rng.random(2) * (np.array(image.size) - side)
    return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + side, top + side))


def lay_texture(path: Path, rng: Rng) -> Image.Image:
    """A texture, repeated and seen at a slant."""
    repeat = int(_log_uniform(rng, 180, 1600))
    tile = np.asarray(_open(path).resize((repeat, repeat)))
    plane = Image.fromarray(np.pad(tile, ((0, 1800 - repeat), (0, 1800 - repeat), (0, 0)), mode="wrap"))
    near, far = 450, rng.uniform(450, 900)
    corners = (900 - far, 0, 900 - near, 900, 900 + near, 900, 900 + far, 0)
    view = plane.transform((2 * SIDE, 2 * SIDE), Image.Transform.QUAD, corners, Image.Resampling.BILINEAR)
    return view.reduce(2)


def scatter(background: Image.Image, paths: list[Path], rng: Rng) -> Image.Image:
    """A flock, a heap of fruit or a tray of coins: many copies of a few things."""
    size = _log_uniform(rng, 14, 220)
    things = [ImageOps.contain(Image.open(path).convert("RGBA"), (int(size * 1.3),) * 2) for path in paths]
    for _ in range(1 + int(min(900, (SIDE / size) ** 2 * _log_uniform(rng, 0.15, 2)))):
        thing = things[rng.integers(len(things))].rotate(rng.normal(0, 15), Image.Resampling.BILINEAR, expand=True)
        thing = ImageOps.scale(thing, max(rng.uniform(0.55, 1), 1 / min(thing.size)))
        left, top = (int(value) for value in rng.uniform(-size / 2, SIDE, 2))
        background.paste(thing, (left, top), thing)
    return background


def noise(rng: Rng) -> Image.Image:
    """From white noise to clouds, or a blank frame."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(SIDE), np.fft.fftfreq(SIDE))) + 1 / SIDE
    white = rng.normal(size=(3, SIDE, SIDE)) * rng.random() + rng.normal(size=(SIDE, SIDE))
    field = np.fft.irfft2(np.fft.rfft2(white) / frequency ** rng.uniform(0, 1.6))
    field = (field - field.mean()) / field.std() * rng.choice([0, 4, 20, 50, 80])
    return Image.fromarray((field.transpose(1, 2, 0) + _colour(rng)).clip(0, 255).astype(np.uint8))


def pebbles(rng: Rng) -> Image.Image:
    """Overlapping lit blobs, like gravel, beads or leaves."""
    image, size, base, spread = noise(rng), _log_uniform(rng, 5, 60), np.array(_colour(rng, 25)), rng.uniform(0, 40)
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
    image, base, length = noise(rng).resize((2 * SIDE,) * 2), np.array(_colour(rng)), _log_uniform(rng, 10, 120)
    draw, direction, disorder = ImageDraw.Draw(image), rng.uniform(0, 3), rng.uniform(0.1, 2)
    for x, y, turn, light in rng.random((int(rng.integers(1000, 9000)), 4)):
        angle, x, y = direction + turn * disorder, x * 2 * SIDE, y * 2 * SIDE
        colour = tuple(int(value) for value in (base * (0.2 + 1.5 * light)).clip(0, 255))
        draw.line((x, y, x + length * np.cos(angle), y + length * np.sin(angle)), colour, int(rng.integers(1, 7)))
    return image.reduce(2)


def text(rng: Rng) -> Image.Image:
    image, size = noise(rng), int(_log_uniform(rng, 8, 70))
    draw, font, colour = ImageDraw.Draw(image), ImageFont.load_default(size), _colour(rng)
    letters = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 18)
    for top in range(0, SIDE, int(size * rng.uniform(1.1, 2))):
        draw.text((0, top), "".join(rng.choice(letters, 3 * SIDE // size)), colour, font)
    return image


def pattern(rng: Rng) -> Image.Image:
    """A regular grid of dots or squares, like fabric, windows or empty seats."""
    image, step, fill = noise(rng).resize((2 * SIDE,) * 2), int(_log_uniform(rng, 12, 140)), rng.uniform(0.3, 0.9, 2)
    draw, colour, stagger = ImageDraw.Draw(image), _colour(rng), rng.integers(2) * step // 2
    shape = draw.ellipse if rng.random() < 0.5 else draw.rectangle
    for row, top in enumerate(range(0, 2 * SIDE, step)):
        for left in range(-(row % 2) * stagger, 2 * SIDE, step):
            shape((left, top, left + step * fill[0], top + step * fill[1]), colour)
    return image.rotate(rng.normal(0, 8), Image.Resampling.BILINEAR).reduce(2)


GENERATORS: list[Callable[[Rng], Image.Image]] = [noise, noise, pebbles, pebbles, strokes, text, pattern]


def find_sources(root: Path) -> dict[str, list[Path]]:
    """The usable files of each kind."""
    sources: dict[str, list[Path]] = {"photo": [], "texture": [], "object": []}
    for package, (kind, wanted, _) in PACKAGES.items():
        files = (file for file in list_files(root / package, IMAGE_SUFFIXES) if not file.is_symlink())
        least = 4_000 if kind == "object" else 60_000  # bytes; smaller files are icons and flat colours
        sources[kind] += [file for file in files if re.search(wanted, file.as_posix()) and file.stat().st_size > least]
    return sources


def make(kind: str, sources: dict[str, list[Path]], rng: Rng) -> tuple[Image.Image, list[Path]]:
    """One picture of nobody, and the files that went into it."""
    if kind == "generated":
        image, used = GENERATORS[rng.integers(len(GENERATORS))](rng), []
    else:
        used = [sources[kind][rng.integers(len(sources[kind]))]]
        image = (cut_photo if kind == "photo" else lay_texture)(used[0], rng)
    if rng.random() < 0.22:
        first = rng.integers(len(sources["object"]))
        things = sources["object"][first : first + rng.integers(1, 6)]  # neighbours in a folder are alike
        image, used = scatter(image, things, rng), used + things
    if rng.random() < 0.25:
        image = ImageOps.autocontrast(image.convert("L")).convert("RGB")
    return image.filter(ImageFilter.GaussianBlur(float(rng.choice([0, 0, 0.6])))), used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="print the Debian packages to unpack")
    parser.add_argument("--packages", type=Path, default=Path(), help="the folder with the unpacked packages")
    parser.add_argument("--out", type=Path, default=Path("data/nobody"))
    parser.add_argument("--number", type=int, default=2000)
    parser.add_argument("--mine", metavar="MODEL", help="make every second picture the hardest of five")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.list:
        return print(*PACKAGES)
    sources = find_sources(args.packages)
    args.out.mkdir(parents=True)

    model = tchnet.optimize(tchnet.load_model(args.mine)) if args.mine else None
    rng = np.random.default_rng(args.seed)
    with open(args.out / "labels.csv", "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "x", "y", "sources", "licences"])
        for index in tqdm(range(args.number)):
            kind = rng.choice(["photo", "texture", "generated"], p=[0.45, 0.33, 0.22])
            image, used = make(kind, sources, rng)
            if model and index % 2:  # rivals are of one kind, or generated pebbles would win every time
                rivals = [(image, used), *(make(kind, sources, rng) for _ in range(4))]
                image, used = max(rivals, key=lambda rival: tchnet.predict(model, rival[0], scale=1).count)
            image.save(args.out / f"{index}.jpg", quality=85)
            names = [path.relative_to(args.packages) for path in used]
            licences = sorted({PACKAGES[name.parts[0]][2] for name in names})
            table.writerow([f"{index}.jpg", "", "", " ".join(map(str, names)) or "generated", "; ".join(licences)])


if __name__ == "__main__":
    main()
