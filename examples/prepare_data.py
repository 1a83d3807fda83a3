"""Assemble the released models' training pictures, and the development and test pictures of report.py.

    python examples/prepare_data.py data --shanghaitech FOLDER --ucf FOLDER --wallpapers FOLDER [--sources FOLDER]

Each public set is cloned from GitHub at a fixed commit into --sources, unless a folder of its name is there already.
docs/training.md gives the terms of each. What lies in `measure/` must never be trained on.
"""

import argparse
import json
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tchnet.io.folders import list_files
from tchnet.io.images import load_image, read_size

SOURCES = {
    "coco_yolo": ("minto5z/coco_yolo", "4715f5ca"),
    "coco_pose": ("Jar-17/yolov7_for_baseball", "ecfd21d3"),
    "coco_captions": ("Cheng-Lin-Li/show-attend-and-tell", "84b7c2c8"),
    "coco_mini": ("Obmutescence/COCO-MINI", "644f29e7"),
    "coco_tiny": ("zzowenzz/COCO_Tiny", "e7a689f7"),
    "coco_val": ("jejass/llmesd", "c90088e3"),
    "hard_hats": ("parangeomkar/helmet-detection-tensorflow", "552d2b34"),
    "aerial": ("projectaeroaiml/human_rpi", "c30f2b4e"),
    "brt": ("XMU-smartdsp/Beijing-BRT-dataset", "c6d3e26b"),
    "scut": ("alexanderbaranof/test-for-image", "9d225b66"),
    "ade": ("lehtoneo/cross-platform-inference-data-api", "6237114b"),
}
UCF_IN_PART_A = (16, 25, 28, 32, 41, 45, 46, 49)


def link(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        (folder / file.name).symlink_to(file.resolve(strict=True))


def empty_scenes(files: Iterable[Path], folder: Path) -> None:
    link(files, folder)
    (folder / "labels.csv").write_text("image,x,y\n" + "".join(f"{p.name},,\n" for p in sorted(folder.glob("*.jpg"))))


def shanghaitech(source: Path, out: Path) -> None:
    """Every fifth training picture is for development."""
    for part in "AB":
        for picture in source.glob(f"part_{part}_final/*_data/images/*.jpg"):
            split = picture.parents[1].name.removesuffix("_data")
            split = "val" if split == "train" and int(picture.stem[4:]) % 5 == 0 else split
            link(
                [picture, *picture.parents[1].glob(f"ground?truth/GT_{picture.stem}.mat")], out / f"part_{part}" / split
            )


def coco(sources: Path, out: Path) -> None:
    """People with a face keypoint are labelled, and the others are ignore regions, as is a photo without boxes."""
    poses = {path.stem: path for path in (sources / "coco_pose/labels").glob("*/*.txt")}
    boxes = {path.stem: path for path in (sources / "coco_yolo/coco/labels").glob("*/*.txt")}
    photos = sorted((sources / "coco_yolo/coco/images").glob("*/*.jpg"), key=lambda path: path.name)
    more = {}
    known: dict[str, list[Any]] = {}  # the person boxes in pixels, of the further photos for which all are known
    for name in ("coco_captions", "coco_mini", "coco_tiny", "coco_val"):
        for path in sorted((sources / name).glob("*/**/*000000*.jpg")):
            if path.stem[-12:] not in boxes:
                more[path.stem[-12:]] = path
                known |= {path.stem: []} if path.parent.name == "val2017" else {}  # all its people are in `photos`
        for path in (sources / name).glob("annotations/instances_train*.json"):
            content = json.loads(path.read_bytes())
            for image in content["images"]:
                own = (a for a in content["annotations"] if a["image_id"] == image["id"] and a["category_id"] == 1)
                known[f"{image['id']:012}"] = [item["bbox"] for item in own]

    def people(key: str, size: tuple[int, int]) -> Iterable[dict[str, Any]]:
        def rows(files: dict[str, Path]) -> list[tuple[np.ndarray, np.ndarray]]:
            lines = [np.array(line.split(), float) for line in files[key].open()] if key in files else []
            return [
                (np.r_[(v[1:3] - v[3:5] / 2) * size, v[3:5] * size], v[5:].reshape(-1, 3) * (*size, 1)) for v in lines
            ]

        faces = [(box, keypoints) for box, keypoints in rows(poses) if keypoints[:5, 2].any()]
        yield from ({"bbox": box.tolist(), "keypoints": keypoints.ravel().tolist()} for box, keypoints in faces)
        for box in [box for box, _ in rows(boxes)] if key in boxes else known.get(key, [[0, 0, *size]]):
            if key not in boxes.keys() | known.keys() or all(np.abs(face - box).max() > 2 for face, _ in faces):
                yield {"bbox": list(box), "iscrowd": 1}

    for name, files in {"coco/train": photos[:2200], "coco/val": photos[2200:], "coco_more": [*more.values()]}.items():
        link(files, out / name)
        images, annotations = [], []
        for number, path in enumerate(files):
            size = read_size(path)[0]
            images.append({"id": number, "file_name": path.name, "width": size[0], "height": size[1]})
            annotations += [item | {"image_id": number, "category_id": 1} for item in people(path.stem[-12:], size)]
        content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
        (out / name / "_annotations.coco.json").write_text(json.dumps(content))


def hard_hats(source: Path, out: Path) -> None:
    """These were padded to squares with their mirror image, whose people are unlabelled. It is painted over."""
    link(source.glob("annotations/*.xml"), out)
    for path in source.glob("images/*.png"):
        pixels = np.array(load_image(path))
        for view in (pixels, pixels.swapaxes(0, 1)):
            grey = view[:, ::4].mean(2)
            folds = range(4, len(grey) // 2 - 40)
            start = [np.abs(grey[n - min(n, 12) : n][::-1] - grey[n : n + min(n, 12)]).mean() for n in folds]
            mismatch = np.add(start, [np.abs(grey[-n:][:12][::-1] - grey[:-n][-min(n, 12) :]).mean() for n in folds])
            if mismatch.min() < 0.4 * np.median(mismatch):
                border = folds[mismatch.argmin()]
                view[:border] = view[-border:] = 115
        Image.fromarray(pixels).save(out / f"{path.stem}.jpg", quality=95)


def wallpapers(source: Path, out: Path) -> None:
    """One copy of each, since the packages hold many in several sizes."""
    files = list_files(source, {".jpg", ".webp"})
    largest = {p.parent if p.stem[0].isdigit() else p: p for p in sorted(files, key=lambda p: p.stat().st_size)}
    out.mkdir()
    for number, path in enumerate(sorted(path for path in largest.values() if path.stat().st_size > 200_000)):
        picture = load_image(path)
        picture.thumbnail((1280, 1280))
        picture.save(out / f"{number}.jpg", quality=92)
    empty_scenes([], out)


def measuring_sets(sources: Path, ucf: Path, out: Path) -> None:
    for own, split in (("train", "val"), ("test", "test")):
        link((sources / "brt" / own).glob("*/*.[jm][pa][gt]"), out / "brt" / split)
    for part in "AB":
        pictures = sorted((sources / "scut/JPEGImages").glob(f"Part{part}_*.jpg"))
        for split, files in (("val", pictures[:-500]), ("test", pictures[-500:])):
            link(files, folder := out / f"scut_{part}" / split)
            for file in files:
                label = ElementTree.parse(sources / "scut/Annotations" / f"{file.stem}.xml")
                label.getroot().remove(label.findall("size")[0])  # a few are wrong, where the boxes are right
                label.write(folder / f"{file.stem}.xml")
    masks = sorted((sources / "ade/ade20k-annotations").glob("*.raw"))
    empty = [sources / "ade/ade20k" / f"{mask.stem}.jpg" for mask in masks if 13 not in mask.read_bytes()]
    empty_scenes(empty[:1000], out / "ade/val")
    empty_scenes(empty[1000:], out / "ade/test")
    numbers = [number for number in range(1, 51) if number not in UCF_IN_PART_A]
    link((ucf / name for n in numbers for name in (f"{n}.jpg", f"{n}_ann.mat")), out / "ucf/val")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--shanghaitech", type=Path, required=True, help="with part_A_final and part_B_final")
    parser.add_argument("--ucf", type=Path, required=True, help="UCF_CC_50")
    parser.add_argument("--wallpapers", type=Path, required=True, help="Debian's wallpaper packages, unpacked")
    parser.add_argument("--sources", type=Path, default=Path("data_sources"))
    args = parser.parse_args()
    if args.out.exists():
        parser.error(f"{args.out} exists.")
    for name, (repository, commit) in SOURCES.items():
        if not (folder := args.sources / name).exists():
            url, partial = f"https://github.com/{repository}.git", folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            subprocess.run(["git", "clone", "--filter=blob:none", "--no-checkout", url, partial], check=True)
            subprocess.run(["git", "-C", partial, "checkout", "--quiet", commit], check=True)
            partial.rename(folder)
    shanghaitech(args.shanghaitech, args.out)
    coco(args.sources, args.out)
    hard_hats(args.sources / "hard_hats", args.out / "hard_hats")
    link([args.sources / "aerial" / name for name in ("train", "data.yaml")], args.out / "aerial")
    wallpapers(args.wallpapers, args.out / "wallpapers")
    measuring_sets(args.sources, args.ucf, args.out / "measure")


if __name__ == "__main__":
    main()
