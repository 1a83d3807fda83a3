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
from tqdm import tqdm

import tchnet
from tchnet.datasets import CrowdDataset
from tchnet.io.folders import list_files
from tchnet.io.images import load_image, read_size

SOURCES = {
    "coco_yolo": ("minto5z/coco_yolo", "4715f5ca"),
    "coco_pose": ("Jar-17/yolov7_for_baseball", "ecfd21d3"),
    "coco_small": ("hai4h/cnn-edge-detection", "a2978a70"),
    "coco_labels": ("insigh1/Interactive_ABCs_with_American_Sign_Language_using_Yolov5", "a10d7489"),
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
    """People with a face keypoint are labelled, and the others are ignore regions.

    `coco` is val2017's photos of people. `coco_small` is from train2017, squeezed to 256×256: the photos with three
    people or more, the cluttered ones with none, and a sixth of the rest.
    """
    poses = {path.stem: path for path in (sources / "coco_pose/labels").glob("*/*.txt")}
    boxes = {path.stem: path for path in sources.glob("coco_*/coco/labels/*/*.txt")}

    def rows(files: dict[str, Path], photo: Path) -> list[np.ndarray]:
        lines = files[photo.stem].read_text().splitlines() if photo.stem in files else []
        return [np.array(line.split(), float) for line in lines]

    def people(photo: Path, size: tuple[int, int]) -> Iterable[dict[str, Any]]:
        def box(row: np.ndarray) -> np.ndarray:
            return np.r_[(row[1:3] - row[3:5] / 2) * size, row[3:5] * size]

        faces = [row for row in rows(poses, photo) if row[7:20:3].any()]
        for row in faces:
            yield {"bbox": box(row).tolist(), "keypoints": (row[5:].reshape(-1, 3) * (*size, 1)).ravel().tolist()}
        for row in rows(boxes, photo):
            if row[0] == 0 and all(np.abs(box(face) - box(row)).max() > 2 for face in faces):
                yield {"bbox": box(row).tolist(), "iscrowd": 1}

    def is_chosen(photo: Path) -> bool:
        classes = [row[0] for row in rows(boxes, photo)]
        return classes.count(0) >= 3 or (0 not in classes and len(classes) >= 8) or int(photo.stem) % 6 == 0

    photos = sorted((sources / "coco_yolo/coco/images").glob("*/*.jpg"), key=lambda path: path.name)
    small = [*filter(is_chosen, sorted((sources / "coco_small/train2017").glob("*.jpg")))]
    for name, files in {"coco/train": photos[:2200], "coco/val": photos[2200:], "coco_small": small}.items():
        link(files, out / name)
        images, annotations = [], []
        for number, path in enumerate(files):
            size = read_size(path)[0]
            images.append({"id": number, "file_name": path.name, "width": size[0], "height": size[1]})
            annotations += [item | {"image_id": number, "category_id": 1} for item in people(path, size)]
        content = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "person"}]}
        (out / name / "_annotations.coco.json").write_text(json.dumps(content))


def hard_negatives(source: Path, out: Path, model: Any) -> None:
    """The photos with nobody in which `model` counts somebody, in colour or in grey: herds, foliage, fruit."""
    out.mkdir()
    empty = [s.path for s in CrowdDataset(source, "train").samples if not s.count and s.ignore is None]
    for path in tqdm(empty, "hard negatives"):
        pictures = [colour := load_image(path), colour.convert("L")]
        for picture, result in zip(pictures, tchnet.predict_many(model, pictures, scale=1, batch_size=2)):
            if result.count >= 1:
                picture.save(out / f"{path.stem}_{picture.mode}.jpg", quality=95)
    empty_scenes([], out)


def hard_hats(source: Path, out: Path) -> None:
    """These were padded to squares with their mirror image, whose people are seldom labelled. It is painted over."""
    out.mkdir()
    for path in source.glob("images/*.png"):
        pixels = np.array(load_image(path))
        label = ElementTree.parse(source / "annotations" / f"{path.stem}.xml")
        for axis, view in (("y", pixels), ("x", pixels.swapaxes(0, 1))):
            grey = view[:, ::4].mean(2)
            folds = range(4, len(grey) // 2 - 40)
            start = [np.abs(grey[n - min(n, 12) : n][::-1] - grey[n : n + min(n, 12)]).mean() for n in folds]
            mismatch = np.add(start, [np.abs(grey[-n:][:12][::-1] - grey[:-n][-min(n, 12) :]).mean() for n in folds])
            if mismatch.min() < 0.4 * np.median(mismatch):
                border = folds[mismatch.argmin()]
                view[:border] = view[-border:] = 115
                for head in label.findall("object"):
                    centre = sum(float(head.findtext(f"bndbox/{axis}{end}", "")) for end in ("min", "max")) / 2
                    if not border <= centre < len(view) - border:
                        label.getroot().remove(head)
        label.write(out / f"{path.stem}.xml")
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
    model = tchnet.optimize(tchnet.load_model("tchnet_mobile"))
    hard_negatives(args.out / "coco_small", args.out / "hard_negatives", model)
    hard_hats(args.sources / "hard_hats", args.out / "hard_hats")
    link([args.sources / "aerial" / name for name in ("train", "data.yaml")], args.out / "aerial")
    wallpapers(args.wallpapers, args.out / "wallpapers")
    measuring_sets(args.sources, args.ucf, args.out / "measure")


if __name__ == "__main__":
    main()
