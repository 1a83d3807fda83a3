"""Cut single people out of a labelled dataset, for training to place where that dataset has nobody.

    python examples/cutouts.py ShanghaiTech/part_B_final --out data/cutouts

It needs `pip install transformers`. DETR boxes the people and SAM 2 outlines them, so the outlines are model-labelled.
Each head point is the dataset's own. The result is a dataset of transparent PNGs.
"""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm
from transformers import AutoImageProcessor, Sam2Model, Sam2Processor, pipeline

from crops import open_sources
from recipe import Recipe
from tchnet.images import load_image

DETECTOR, OUTLINER = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"  # both Apache-2.0


class Cutter:
    def __init__(self) -> None:
        sizer = AutoImageProcessor.from_pretrained(DETECTOR, size={"shortest_edge": 576, "longest_edge": 1024})
        self.detector = pipeline("object-detection", DETECTOR, image_processor=sizer)
        self.processor, self.outliner = Sam2Processor.from_pretrained(OUTLINER), Sam2Model.from_pretrained(OUTLINER)

    def whole_people(self, image: Image.Image) -> list[list[int]]:
        """The boxes of upright people who are large enough to outline and do not touch the picture's edge."""
        found = self.detector(image, threshold=0.95)
        boxes = [list(item["box"].values()) for item in found if item["label"] == "person"]
        return [
            [left, top, right, bottom]
            for left, top, right, bottom in boxes
            if bottom - top > max(60, 1.8 * (right - left))
            and min(left, top, image.width - right, image.height - bottom) > 4
        ]

    @torch.no_grad()
    def __call__(self, image: Image.Image, points: Tensor) -> Iterator[tuple[Image.Image, Tensor]]:
        """Each person whose outline is sure and holds exactly one labelled head, at its top; and that head."""
        if not (boxes := self.whole_people(image)):
            return
        inputs = self.processor(image, input_boxes=[boxes], return_tensors="pt")
        result = self.outliner(**inputs, multimask_output=False)
        masks = self.processor.post_process_masks(result.pred_masks, inputs["original_sizes"], binarize=False)[0]
        x, y = points.long().clamp_min(0).minimum(torch.tensor(image.size) - 1).T
        for logits, sureness in zip(masks[:, 0], result.iou_scores.flatten()):
            heads = points[logits[y, x] > 0]
            if sureness < 0.8 or len(heads) != 1:
                continue
            person = image.copy()
            person.putalpha(Image.fromarray((logits.clamp(0, 2) * 127.5).byte().numpy()))
            if not (box := person.getbbox()):
                continue
            person, head = person.crop(box), heads[0] - torch.tensor(box[:2])
            if head[1] < person.height / 6:
                yield person, head


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, default=Path("data/cutouts"))
    parser.add_argument("--pictures", type=int, default=100, help="how many to cut from, the emptiest first")
    parser.add_argument("--split", choices=("train", "val"), default="train", help="val is every fifth picture")
    args = parser.parse_args()
    samples = getattr(open_sources(args.dataset, Recipe())[0], args.split)
    marked = [(sample.path, sample.points) for sample in samples if sample.points is not None and sample.count]
    args.out.mkdir(parents=True)

    cutter = Cutter()
    with open(args.out / "labels.csv", "w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["image", "x", "y"])
        for path, points in tqdm(sorted(marked, key=lambda item: len(item[1]))[: args.pictures]):
            for index, (person, head) in enumerate(cutter(load_image(path), points)):
                person.save(args.out / (name := f"{path.stem}_{index}.png"))
                table.writerow([name, *head.tolist()])


if __name__ == "__main__":
    main()
