"""Measure a model on pictures of nobody, and on lone people placed into them.

python examples/cutouts.py ShanghaiTech/part_B_final --split val --pictures 15 --out data/cutouts_val
python examples/report_sparse.py tchnet_mobile --nobody FOLDER [--cutouts data/cutouts_val]
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from torch import nn
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

import tchnet
from placed_people import PlacedPeople
from report import blur, jpeg
from tchnet.images import IMAGE_SUFFIXES, list_files, load_image

_FRAME, _AROUND = (640, 480), 20 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def false_crowds(model: nn.Module, paths: list[Path]) -> None:
    counts = {path: result.count for path, result in zip(paths, tchnet.predict_many(model, paths))}
    worst = ", ".join(f"{counts[path]:.1f} in {path.name}" for path in sorted(counts, key=counts.__getitem__)[:-5:-1])
    print(f"{sum(count > 3 for count in counts.values())} of {len(counts)} count over 3. The highest: {worst}")
    print(f"The mean is {np.mean(list(counts.values())):.2f}")


def lone_people(model: nn.Module, paths: list[Path], people: PlacedPeople) -> None:
    """A person is missed if the 40 px square around the head holds under 0.5."""
    rng, found, total = np.random.default_rng(0), [], 0.0
    for index, path in enumerate(paths):
        canvas = pil_to_tensor(ImageOps.fit(load_image(path), _FRAME)).float()
        heads = people.few(canvas, rng)
        image: Image.Image = to_pil_image(canvas.round().byte())
        result = tchnet.predict(model, jpeg(blur(image, 1), 40) if index % 2 else image, scale=1)
        found += [result.count_in(head + _AROUND) >= 0.5 for head in heads]
        total += result.count
    print(f"Of {len(found)} placed people, {1 - np.mean(found):.0%} are missed. The pictures count {total:.0f} in all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--nobody", type=Path, required=True, help="a folder of pictures without people")
    parser.add_argument("--cutouts", type=Path, help="a folder that cutouts.py made")
    args = parser.parse_args()
    model, paths = tchnet.optimize(tchnet.load_model(args.model)), list_files(args.nobody, IMAGE_SUFFIXES)
    false_crowds(model, paths)
    if args.cutouts:
        lone_people(model, paths, PlacedPeople(args.cutouts))


if __name__ == "__main__":
    main()
