"""Recognise a dataset's layout and splits."""

from os import PathLike
from pathlib import Path

from torch import Tensor
from torch.utils.data import Dataset

from ..images import IMAGE_SUFFIXES, list_files, load_image, to_tensor
from .formats import read_json, read_mat, read_txt, read_xml
from .sample import Label, Sample, pair, reading
from .spreadsheet import read_csv

FOLDS = 5
_SPLITS = ("train", "val", "test")
_SPLIT_FOLDERS = {name + suffix: name for name in _SPLITS for suffix in ("", "_data")} | {
    "valid": "val",
    "validation": "val",
}
_READERS = {
    ".mat": read_mat,
    ".json": read_json,
    ".xml": read_xml,
    ".txt": read_txt,
    ".csv": read_csv,
    ".tsv": read_csv,
}


class CrowdDataset(Dataset):
    """Pictures and their labels, in any layout that docs/datasets.md lists.

    An item is ``(image, label)``. The image is (3,H,W) RGB in [0,1]. The label is (N,2) points, x then y, in pixels
    of the upright picture; or a float for count-only labels; or None in an unlabelled split.

    Args:
        root: The dataset's folder; or a CSV, CVAT or Label Studio file, with its pictures below its own folder.
        split: "train", "val" or "test"; None is everything. A dataset without splits is all "train".
        fold: From 0 to 4, for a dataset without splits, such as UCF_CC_50. Pictures fold+1, fold+6, … in natural
            order are then "test", and the rest "train".

    Attributes:
        samples: Each picture's file and label, without its pixels.
    """

    def __init__(self, root: str | PathLike[str], split: str | None = None, *, fold: int | None = None) -> None:
        self.root, self.split = Path(root).expanduser(), split
        if not self.root.exists():
            raise FileNotFoundError(f"{self.root} does not exist.")
        places = _places(self.root)
        if fold is not None and (places or fold not in range(FOLDS)):
            raise ValueError(f"fold runs from 0 to {FOLDS - 1}, and is for datasets without splits of their own.")
        available = list(places) or (["train"] if fold is None else ["train", "test"])
        if split is not None and split not in available:
            raise ValueError(f"{self.root} has no {split!r} split. It has {available}, or None for everything.")
        self.samples: list[Sample] = []
        for name, place in places.items():
            if split in (None, name):
                self.samples += _read_folder(place, name) if place.is_dir() else _read_list(place, name)
        if not places:
            self.samples = _read_folder(self.root, "train")
        if fold is not None and split is not None:
            self.samples = [s for i, s in enumerate(self.samples) if (i % FOLDS == fold) == (split == "test")]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor | float | None]:
        sample = self.samples[index]
        image = to_tensor(load_image(sample.path)) / 255
        return image, sample.count if sample.points is None else sample.points.clone()


def list_splits(root: str | PathLike[str]) -> list[str]:
    """The splits that a dataset has of its own."""
    return list(_places(Path(root).expanduser()))


def _places(root: Path) -> dict[str, Path]:
    """Each split's folder, or for NWPU-Crowd its list of ids."""
    found = {}
    for path in sorted(root.iterdir()) if root.is_dir() else ():
        if path.is_dir() and path.name.lower() in _SPLIT_FOLDERS:
            found[_SPLIT_FOLDERS[path.name.lower()]] = path
        elif path.suffix == ".txt" and path.stem in _SPLITS and any(root.glob("images*")):
            found[path.stem] = path
    return {name: found[name] for name in _SPLITS if name in found}


def _read_file(path: Path) -> list[Label]:
    with reading(path):
        return _READERS[path.suffix.lower()](path)


def _read_folder(place: Path, split: str) -> list[Sample]:
    folder = place if place.is_dir() else place.parent
    if place.is_dir():
        files = list_files(folder, IMAGE_SUFFIXES | _READERS.keys())
    elif place.suffix.lower() in _READERS:
        files = [place, *list_files(folder, IMAGE_SUFFIXES)]
    else:
        raise ValueError(f"{place}: a label file ends in {', '.join(_READERS)}.")
    for parent in sorted({parent for file in files for parent in file.relative_to(folder).parents[:-1]}):
        if place.is_dir() and _SPLIT_FOLDERS.get(parent.name.lower()) == "test":  # or it would leak into training
            raise ValueError(
                f"{folder} holds a dataset with its own splits. Give its folder: {(folder / parent).parent}"
            )
    pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    if not pictures:
        raise FileNotFoundError(f"{folder} holds no pictures.")
    label_files = [file for file in files if file.suffix.lower() in _READERS]
    labels = [label for file in label_files for label in _read_file(file)]
    if not labels:
        if split == "test" and all(file.suffix == ".txt" for file in label_files):
            return [Sample(path) for path in pictures]
        raise ValueError(
            f"{place} holds no labels for its pictures, such as {pictures[0].name}. Expected .mat, LabelMe, CVAT or "
            "Label Studio files, or a CSV with the header image,x,y or image,count."
        )
    origins = {label.origin for label in labels}
    return pair(pictures, labels, merge=len(origins) == 1 and _READERS[origins.pop().suffix.lower()] is read_csv)


def _read_list(listing: Path, split: str) -> list[Sample]:
    """An NWPU-Crowd split. Its pictures come as images/ or as images_part1/ and so on."""
    root = listing.parent
    files = {
        file.stem: file
        for folder in root.glob("images*")
        if folder.is_dir()
        for file in list_files(folder, IMAGE_SUFFIXES)
    }
    with reading(listing):
        ids = [line.split()[0] for line in listing.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    if missing := [name for name in ids if name not in files]:
        raise FileNotFoundError(f"{listing}: lists {missing[0]}, but there is no such picture.")
    labels = []
    for name in ids:
        candidates = (root / "jsons" / f"{name}.json", root / "mats" / f"{name}.mat")
        labels += next((_read_file(path) for path in candidates if path.exists()), [])
    pictures = [files[name] for name in ids]
    return [Sample(path) for path in pictures] if split == "test" and not labels else pair(pictures, labels)
