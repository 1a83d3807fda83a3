"""Find the picture that each label means, in time linear in their number."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

import numpy as np

from ..io.images import IMAGE_SUFFIXES
from .label import Label

Parts = tuple[str, ...]
# Folders that say what kind of file they hold, and nothing about which.
PLAIN_FOLDER = re.compile(
    r"(jpeg)?images?(_part\d+)?|imgs?|frames?|labels?|annotations?|ground.?truth|gt|jsons|mats|\.\.?|", re.IGNORECASE
)


def _parts(name: str) -> Parts:
    *folders, last = normalize("NFC", name).replace("\\", "/").casefold().split("/")
    return (*(folder for folder in folders if not PLAIN_FOLDER.fullmatch(folder)), last)


def _cleaned(name: str) -> str:
    """A file name as Label Studio stores an upload, less its random prefix."""
    return re.sub(r"[^-\w.]", "", re.sub(r"^[0-9a-f]{8}-", "", name).strip().replace(" ", "_"))


class _Index:
    """Pictures by each ending of their path."""

    def __init__(self, pictures: Sequence[Path]) -> None:
        self.folders: dict[Path, Parts] = {}
        self.by_ending: dict[Parts, list[Path]] = defaultdict(list)
        self.by_cleaned: dict[str, set[str]] = defaultdict(set)
        self.by_start: dict[Parts, dict[Parts, list[Path]]] = {}
        for path in pictures:
            parts = _parts(os.path.abspath(path))
            self.folders[path], name = parts[:-1], parts[-1]
            self.by_cleaned[_cleaned(name)].add(name)
            for key in (name, os.path.splitext(name)[0]):
                self.by_ending[(key,)].append(path)

    def find(self, label: Label, folders: Parts, name: str) -> Path | None:
        """The picture that shares the longest ending with this path, and then the longest start."""
        if (name,) not in self.by_ending and len(names := self.by_cleaned.get(_cleaned(name), ())) == 1:
            name = min(names)
        ending: Parts = (name,)
        if not (found := self.by_ending.get(ending)):
            return None
        for depth, folder in enumerate(reversed(folders), 1):
            if len(found) == 1:
                break
            if ending not in self.by_start:
                self._divide(ending, found, depth)
            if (folder, *ending) not in self.by_ending:
                break
            ending = (folder, *ending)
            found = self.by_ending[ending]
        if len(found) > 1:
            if ending not in self.by_start:
                self._divide(ending, found, len(ending))
            starts = (self.by_start[ending].get(folders[:length]) for length in range(len(folders), 0, -1))
            found = next(filter(None, starts), found)
        if len(found) > 1:
            raise ValueError(f"{label.origin}: {label.name} could be {found[0]} or {found[1]}.")
        return found[0]

    def _divide(self, ending: Parts, pictures: Sequence[Path], depth: int) -> None:
        """Index pictures that share an ending by their next folder, and by each start of their path."""
        starts = self.by_start[ending] = defaultdict(list)
        for path in pictures:
            folders = self.folders[path]
            if depth <= len(folders):
                self.by_ending[(folders[-depth], *ending)].append(path)
            for length in range(1, len(folders) + 1):
                starts[folders[:length]].append(path)


def pair(pictures: Sequence[Path], labels: Sequence[Label]) -> dict[Path, Label]:
    """Each labelled picture's one label."""
    index, found = _Index(pictures), dict[Path, Label]()
    claims = [_parts(f"{os.path.dirname(os.path.abspath(label.origin))}/{label.name}") for label in labels]
    with_pictures = {folders[-1:] for folders in index.folders.values()}
    with_labels = {claim[-2:-1] for claim in claims}
    named_by: dict[Path, Parts] = {}
    for label, claim in zip(labels, claims):
        path = index.find(label, claim[:-1], claim[-1])
        if path and (own := index.folders[path][-1:]) != claim[-2:-1]:
            # A folder may have been renamed since it was labelled, but cam2/1.jpg is not cam1/1.jpg.
            is_below = index.folders[path][: len(claim) - 1] == claim[:-1]
            path = path if is_below or not (claim[-2:-1] in with_pictures or own in with_labels) else None
        if path is None:
            hint = "" if Path(claim[-1]).suffix in IMAGE_SUFFIXES else ".*"
            raise FileNotFoundError(f"{label.origin}: labels {label.name}{hint}, but there is no such picture.")
        if first := found.get(path):
            in_one_table = first.origin == label.origin and label.origin.suffix.lower() in (".csv", ".tsv")
            if not (in_one_table and first.count is label.count is None and named_by[path] == claim[:-1]):
                raise ValueError(
                    f"{path} is labelled twice, as {first.name} in {first.origin} and as {label.name} in "
                    f"{label.origin}. Remove one, or pass the label file that you mean in place of the folder."
                )
            points, classes = np.vstack([first.points, label.points]), [*first.classes, *label.classes]
            label = replace(label, points=points, classes=classes)  # its rows spell the name in two ways
        found[path], named_by[path] = label, claim[:-1]
    return found
