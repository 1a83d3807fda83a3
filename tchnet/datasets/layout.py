"""Find a dataset's pictures, label files and splits."""

import re
from functools import cache
from pathlib import Path

from ..io.folders import list_files
from ..io.images import IMAGE_SUFFIXES
from .formats import READERS, read_labels
from .label import Label, LabelFile, reading
from .pairing import PLAIN_FOLDER, pair

SPLITS = ("train", "val", "test")
_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:_data|\d{4})?", re.IGNORECASE)


def split_named(name: str) -> str | None:
    """The split that a folder, a list or a CVAT subset of this name stands for."""
    return match[1].lower() if (match := _SPLIT.fullmatch(name)) else None


class Layout:
    """The files below a folder; or one label file, and the pictures around it."""

    def __init__(self, root: Path) -> None:
        if not root.exists():
            raise FileNotFoundError(f"{root} does not exist.")
        if root.is_file() and root.suffix.lower() not in READERS:
            raise ValueError(f"{root}: a label file ends in {', '.join(READERS)}.")
        self.root = self.folder = root
        if root.is_file():
            self.folder = root.parent.parent if root.parent.name.lower() == "annotations" else root.parent
        files = list_files(self.folder, IMAGE_SUFFIXES | READERS.keys())
        self.pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
        if not self.pictures:
            raise FileNotFoundError(f"{self.folder} holds no pictures.")
        self.files = [root] if root.is_file() else [file for file in files if file.suffix.lower() in READERS]
        self._of_folder = cache(self._folder_split)
        self.splits = {picture: self._of_folder(picture.parent) for picture in self.pictures}
        if not any(self.splits.values()):
            self._read_lists()

    def read(self, split: str | None) -> dict[Path, Label]:
        """The labels, but not those in files that belong to another split. A label may set its picture's split."""
        shared: dict[object, object] = {}
        files = [file for file in self.files if split is None or self._file_split(file) in (None, split)]
        labels = [label for file in files for label in read_labels(LabelFile(file, shared))]
        found = pair(self.pictures, labels)
        self.splits |= {path: named for path, label in found.items() if (named := split_named(label.split or ""))}
        if any(self.splits.values()):  # what is labelled but in no split is not dropped
            self.splits |= {path: "train" for path in found if not self.splits[path] and not self._is_listed}
        return found

    _is_listed = False

    def _folder_split(self, folder: Path) -> str | None:
        names = [name for name in folder.relative_to(self.folder).parts if not PLAIN_FOLDER.fullmatch(name)]
        if names and not split_named(names[0]) and "test" in map(split_named, names):  # or it would be trained on
            raise ValueError(f"{self.folder} holds a dataset with its own splits. Give its folder, in {names[0]}.")
        return split_named(names[0]) if names else None

    def _file_split(self, file: Path) -> str | None:
        is_cocos = file.parent.name == "annotations" and file.suffix == ".json"  # instances_train2017.json
        return self._of_folder(file.parent) or (split_named(file.stem.rpartition("_")[2]) if is_cocos else None)

    def _read_lists(self) -> None:
        """NWPU-Crowd's and Pascal VOC's train.txt and so on, whose rows start with a picture's name."""
        lists = [path for place in ("", "ImageSets/Main") for path in sorted((self.folder / place).glob("*.txt"))]
        by_stem = {picture.stem: picture for picture in self.pictures}
        for path in lists:
            if not (split := split_named(path.stem)):
                continue
            with reading(path):
                names = [re.split(r"[/\\]", row[0])[-1] for row in LabelFile(path, {}).rows]
            for name in names:
                if not (picture := by_stem.get(name) or by_stem.get(Path(name).stem)):
                    raise FileNotFoundError(f"{path}: lists {name}, but there is no such picture.")
                self.splits[picture], self._is_listed = split, True
