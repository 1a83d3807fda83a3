"""Make pictures of nobody, so that a model learns that grass and gravel are not crowds.

    for p in $(python examples/negatives.py --list); do apt-get download $p && dpkg -x ${p}_*.deb $p; done
    python examples/negatives.py --packages . --out data/nobody [--mine MODEL]

The pictures are cut from Debian 12's wallpapers and game textures, or generated. labels.csv records each one's
source and licence. With --mine, every second one is that of five candidates in which MODEL sees the most people.
"""

import argparse
import csv
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from tqdm import tqdm

import tchnet
from scenery import (
    GENERATORS,
    Rng,
    cut_photo,
    furnish,
    grow,
    inlay,
    lay_texture,
    open_sprite,
    repaint,
    scatter,
    speckle,
)
from tchnet.images import IMAGE_SUFFIXES, list_files

_SURFACES = "grass|grav|rock|stone|sand|dirt|moss|lea[fv]|bush|brick|wood|fabric|carpet|cobble|pav|tile|roof|bark|hay"
_OBJECTS = "animals/(birds|fish|insects|mammals)|food|household|plants|symbols/money|town/(houses|roadsigns)|vehicles"
_LANDS = "badlands|beach|canyon|desert|dune|fields|fog|forest|hills|lava|mountain|snow|valley|water"
_WALLS = "dziq|freezurbern|jojo|luckystrike|mayhem|torley/desat|unnamed|wicked"
_PLANTS = r"(?i)(stamps/plants/|supertuxkart/.*/[^/]*(bush|fern|flower|grass|lea[fv]|plant|tree|wheat))[^.]*\.png"
_CITIES = r"land/city\d@"  # the skylines with two digits are kept for validation
KINDS = {"photo": 0.22, "texture": 0.14, "meadow": 0.22, "collage": 0.32, "generated": 0.1}  # and their shares
# Package: its kind, the files to take, and the licences in its Debian copyright file.
PACKAGES = {
    "gnome-backgrounds": ("photo", r"backgrounds/.*-l\.", "CC-BY-SA-3.0"),
    "lomiri-wallpapers-20.04": ("photo", "backgrounds/", "CC-BY-4.0, CC-BY-SA-3.0/4.0, CC0"),
    "mate-backgrounds": ("photo", "mate/nature/", "GPL-2+, CC-BY-SA-4.0"),
    "plasma-workspace-wallpapers": ("photo", r"(?<!Autumn)(?<!SafeLanding)/contents/images/(2560|5120)x", "GPL-2+"),
    "ukui-wallpapers": ("photo", "backgrounds/", "CC-BY-SA-3.0"),
    "palapeli-data": ("photo", r"collection/.*\.jpg", "GFDL-1.2+, CC0, GPL-2+"),
    "tuxpaint-data": ("photo", r"templates/.*\.jpg", "GPL-2+"),
    "endless-sky-high-dpi": ("photo", rf"land/({_LANDS})\d", "public domain, CC-BY-SA-3.0/4.0"),
    "cube2-data": ("texture", rf"(?i)({_SURFACES})[^/]*_(col|cc)\.jpg", "CC-BY-3.0, CC-BY-SA-3.0"),
    "supertuxkart-data": (
        "texture",
        rf"(?i)/[^/]*({_SURFACES})(?!.*(gloss|normal|_nm|mask))[^/]*$",
        "CC-BY(-SA), CC0, GPL",
    ),
    "flightgear-data-base": ("ground", r"Textures/Terrain[^/]*/(?!.*(mask|relief|colors|overlay)).*\.png", "GPL-2+"),
    "redeclipse-data": ("ground", rf"data/({_WALLS})/[^/]*(?<!_[gnsz])(?<![nsz])\.", "CC-BY-3.0, CC-BY-SA-3.0, CC0"),
    "tuxpaint-stamps-default": ("object", rf"stamps/({_OBJECTS})/(?!.*cartoon).*\.png", "GPL-2"),
}


def _is_cut_out(path: Path) -> bool:
    return 0.1 < np.asarray(open_sprite(path))[..., 3].mean() / 255 < 0.8


def packages_for(kind: str | None) -> list[str]:
    """The packages of ground are a 2 GB download, which only two kinds need."""
    return [name for name, (holds, _, _) in PACKAGES.items() if holds != "ground" or kind in ("ground", "specks")]


def find_sources(root: Path, packages: list[str]) -> dict[str, list[Path]]:
    """The usable files of each kind."""
    sources: dict[str, list[Path]] = defaultdict(list)
    for package in packages:
        kind, wanted, _ = PACKAGES[package]
        files = [file for file in list_files(root / package, IMAGE_SUFFIXES) if not file.is_symlink()]
        plants = (file for file in files if re.search(_PLANTS, file.as_posix()))
        sources["plant"] += [file for file in plants if _is_cut_out(file)]
        sources["city"] += [file for file in files if re.search(_CITIES, file.as_posix())]
        least = 4_000 if kind == "object" else 60_000  # bytes; smaller files are icons and flat colours
        sources[kind] += [file for file in files if re.search(wanted, file.as_posix()) and file.stat().st_size > least]
    return sources


def make(kind: str, sources: dict[str, list[Path]], rng: Rng) -> tuple[Image.Image, list[Path]]:
    """One picture of nobody, and the files that went into it."""
    if kind == "collage":
        background, used = make(rng.choice(["photo", "texture"], p=[0.8, 0.2]), sources, rng)
        patch, more = make(rng.choice(["texture", "meadow", "generated"]), sources, rng)
        return inlay(background, patch, rng), used + more
    if kind == "meadow":
        ground, used = make(rng.choice(["photo", "texture"]), sources, rng)
        plants = [sources["plant"][i] for i in rng.integers(len(sources["plant"]), size=rng.integers(1, 6))]
        return grow(ground, plants, rng), used + plants
    if kind in ("props", "specks"):
        ground, used = make(rng.choice(["photo", "texture" if kind == "props" else "ground"]), sources, rng)
        things = [sources["object"][i] for i in rng.integers(len(sources["object"]), size=8)]
        return (furnish if kind == "props" else speckle)(ground, things, rng), used + things
    if kind == "generated":
        image, used = GENERATORS[rng.integers(len(GENERATORS))](rng), []
    else:
        used = [sources[kind][rng.integers(len(sources[kind]))]]
        image = (lay_texture if kind == "texture" else cut_photo)(used[0], rng)
    if rng.random() < 0.22:
        first = rng.integers(len(sources["object"]))
        things = sources["object"][first : first + rng.integers(1, 6)]  # neighbours in a folder are alike
        image, used = scatter(image, things, rng), used + things
    if rng.random() < 0.3:
        image = repaint(ImageOps.autocontrast(image, 1), rng)
    if rng.random() < 0.2:
        image = ImageOps.autocontrast(image.convert("L")).convert("RGB")
    return image.filter(ImageFilter.GaussianBlur(float(rng.choice([0, 0, 0.6])))), used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="print the Debian packages to unpack for --kind")
    parser.add_argument("--packages", type=Path, default=Path(), help="the folder with the unpacked packages")
    parser.add_argument("--out", type=Path, default=Path("data/nobody"))
    parser.add_argument("--number", type=int, default=2000)
    parser.add_argument("--mine", metavar="MODEL", help="make every second picture the hardest of five")
    parser.add_argument("--kind", choices=[*KINDS, "props", "specks", "ground", "city"], help="make only this kind")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.list:
        return print(*packages_for(args.kind))
    sources = find_sources(args.packages, packages_for(args.kind))
    args.out.mkdir(parents=True)

    model = tchnet.optimize(tchnet.load_model(args.mine)) if args.mine else None
    rng = np.random.default_rng(args.seed)
    with open(args.out / "labels.csv", "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "x", "y", "sources", "licences"])
        for index in tqdm(range(args.number)):
            kind = args.kind or rng.choice(list(KINDS), p=list(KINDS.values()))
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
