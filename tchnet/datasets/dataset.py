"""Pictures and their labels as a PyTorch dataset."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import tv_tensors

from ..io.images import load_image, to_tensor
from ..layers.basic import FILL
from .boxes import BoxRule
from .coordinates import in_pixels
from .label import Label
from .layout import SPLITS, Layout
from .sample import Sample

FOLDS = 5
Item = tuple[Tensor, Tensor | float | None]


class CrowdDataset(Dataset):
    """Pictures and their labels, in any layout that docs/datasets.md lists.

    An item is ``(image, label)``. The image is (3,H,W) RGB in [0,1], grey in its ignore regions. The label is (N,2)
    points, x then y, in pixels of the upright picture; or a float for count-only labels; or None in an unlabelled
    split.

    Args:
        root: The dataset's folder; or one label file, with its pictures below its own folder.
        split: "train", "val" or "test"; None is everything. A dataset without splits is all "train".
        fold: From 0 to 4, for a dataset without splits, such as UCF_CC_50. Pictures fold+1, fold+6, … in natural
            order are then "test", and the rest "train".
        transform: A torchvision v2 transform. Points follow the picture, and those that leave it are dropped.
        boxes: "heads" or "bodies", where the boxes' class name and shape do not settle it.
        skip_unlabelled: Leave out the pictures that have no label, which are otherwise an error.

    Attributes:
        samples: Each picture's file and label, without its pixels.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        split: str | None = None,
        *,
        fold: int | None = None,
        transform: Callable[..., Any] | None = None,
        boxes: str | None = None,
        skip_unlabelled: bool = False,
    ) -> None:
        if boxes not in (None, "heads", "bodies"):
            raise ValueError(f'boxes must be "heads", "bodies" or None, not {boxes!r}.')
        self.root, self.split, self.transform = Path(root).expanduser(), split, transform
        layout = Layout(self.root)
        labels, own = layout.read(split), _own_splits(layout)
        if fold is not None and (own or fold not in range(FOLDS)):
            raise ValueError(f"fold runs from 0 to {FOLDS - 1}, and is for datasets without splits of their own.")
        available = own or (["train"] if fold is None else ["train", "test"])
        if split is not None and split not in available:
            raise ValueError(f"{self.root} has no {split!r} split. It has {available}, or None for everything.")
        self.samples: list[Sample] = []
        parts = {
            name: [picture for picture in layout.pictures if layout.splits[picture] == name]
            for name in own
            if split in (None, name)
        } or {"train": layout.pictures}
        labels = {path: in_pixels(labels[path], path) for part in parts.values() for path in part if path in labels}
        rule = BoxRule(list(labels.values()), boxes)
        for name, pictures in parts.items():
            self.samples += self._samples(name, pictures, labels, rule, skip_unlabelled)
        if fold is not None and split is not None:
            self.samples = [s for i, s in enumerate(self.samples) if (i % FOLDS == fold) == (split == "test")]

    def _samples(
        self, split: str, pictures: list[Path], labels: dict[Path, Label], rule: BoxRule, skip: bool
    ) -> list[Sample]:
        found, missing = [labels[path] for path in pictures if path in labels], [p for p in pictures if p not in labels]
        if not found and split == "test":
            return [Sample(path) for path in pictures]
        if not found and not (skip and labels):
            raise ValueError(
                f"{self.root} holds no labels for its pictures, such as {pictures[0].name}. Expected COCO, YOLO, VOC, "
                "LabelMe, CVAT, Label Studio, .mat or .npy files, or a CSV with the header image,x,y or image,count."
            )
        if missing and not skip:
            if not all(label.absent_is_empty for label in found):
                raise ValueError(
                    f"{missing[0]} has no label; {len(missing)} of {len(pictures)} pictures lack one. To use the rest, "
                    "pass skip_unlabelled=True (--skip-unlabelled). A picture without people needs an empty label."
                )
            labels = labels | {path: Label(path.name, path) for path in missing}
        return [_sample(path, labels[path], rule) for path in pictures if path in labels and not labels[path].skipped]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Item:
        sample = self.samples[index]
        picture = load_image(sample.path)
        image = to_tensor(picture) / 255
        if sample.ignore is not None:
            image.masked_fill_(~sample.labelled_mask(picture.size), FILL)
        if self.transform is None:
            return image, sample.count if sample.points is None else sample.points.clone()
        if sample.points is None:
            return self.transform(image), sample.count
        points = tv_tensors.KeyPoints(_inside(sample.points, image), canvas_size=picture.size[::-1])
        image, points = self.transform(image, points)
        return image, _inside(points.as_subclass(Tensor), image, slack=1)


def _inside(points: Tensor, image: Tensor, slack: float = 0) -> Tensor:
    """The points on the picture. v2 mirrors about pixels' centres, which can put an edge's point just outside."""
    size = torch.tensor(image.shape[:0:-1])
    return points[((points > -slack) | (points == 0)).logical_and(points < size).all(1)].clamp_min(0)


def _sample(path: Path, label: Label, rule: BoxRule) -> Sample:
    if label.count is not None:
        return Sample(path, None, label.count, label.origin)
    heads, ignore = (torch.from_numpy(array).float() for array in rule.heads(label))
    points = heads[:, :2].contiguous()
    return Sample(path, points, float(len(points)), label.origin, heads[:, 2], ignore if len(ignore) else None)


def _own_splits(layout: Layout) -> list[str]:
    return [name for name in SPLITS if name in layout.splits.values()]


def list_splits(root: str | PathLike[str]) -> list[str]:
    """The splits that a dataset has of its own."""
    layout = Layout(Path(root).expanduser())
    if not _own_splits(layout) and any(file.suffix.lower() == ".xml" for file in layout.files):
        layout.read(None)  # CVAT names them in its labels
    return _own_splits(layout)


def collate(items: Sequence[Item]) -> tuple[Tensor, list[Any]]:
    """A `DataLoader`'s `collate_fn`: (B,3,H,W) images, padded with grey to the largest, and a list of their labels."""
    height, width = (max(image.shape[axis] for image, _ in items) for axis in (1, 2))
    images = [F.pad(image, (0, width - image.shape[2], 0, height - image.shape[1]), value=FILL) for image, _ in items]
    return torch.stack(images), [label for _, label in items]
