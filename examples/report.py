"""Measure a model through `predict`'s defaults, on the pictures that prepare_data.py assembles.

    python examples/report.py tchnet_mobile --data data [--split test] [--limit 100] [--only table stability]

Make every choice on the development score of "val". Use "test" only for a checkpoint that is being released.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFilter, ImageOps

import tchnet
from tchnet import metrics
from tchnet.cli.shared import add_model_arguments, open_model
from tchnet.datasets import CrowdDataset, Sample
from tchnet.io.images import load_image

Change = Callable[[Image.Image], Image.Image]
SETS = {"A": "part_A", "B": "part_B", "COCO": "coco"}
SETS |= {name: f"measure/{name}" for name in ("brt", "scut_A", "scut_B", "ade", "ucf")}
ROWS = {  # each figure is an error, given here with the value that counts as 1 in the score
    "ShanghaiTech A / B, MAE": (58.8, 7.0),
    "Beijing BRT, MAE": (2.0,),
    "SCUT-HEAD A / B, MAE": (6.0, 2.7),
    "COCO photos not counted exactly, %": (30.0,),
    "empty ADE20K scenes that count 0.5 or more, % / the worst": (5.0, 10.0),
    "UCF_CC_50 pictures under a quarter of their count": (1.0,),
    "turned by 90°: median change in count, %": (20.0,),
}


def development_score(figures: Sequence[Sequence[float]]) -> float:
    """The mean over the rows of their errors in units of `ROWS`. Lower is better."""
    return float(np.mean([np.mean(np.divide(row, units)) for row, units in zip(figures, ROWS.values(), strict=True)]))


def jpeg(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=20)
    return Image.open(file)


def night(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image) * 0.3
    return Image.fromarray((pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8))


DEFECTS: dict[str, Change] = {
    **{f"resized {factor}×": partial(ImageOps.scale, factor=factor) for factor in (1, 0.5, 3.6)},
    "blur, σ = 2 px": lambda image: image.filter(ImageFilter.GaussianBlur(2)),
    "JPEG quality 20": jpeg,
    "grey": ImageOps.grayscale,
    "30% light, with noise": night,
}
NUDGES: list[Change] = [partial(ImageOps.scale, factor=factor) for factor in (0.98, 0.99, 1, 1.01, 1.02)]
NUDGES.append(lambda image: image.crop((3, 3, *image.size)))


def evenly(items: Sequence[Any], limit: int | None) -> list[Any]:
    return [items[i * len(items) // limit] for i in range(limit)] if limit and limit < len(items) else list(items)


class Report:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.model = args, open_model(args.name, args)
        self.count, self.samples = cache(self._count), cache(self._samples)

    def _samples(self, name: str) -> list[Sample]:
        split = "val" if name in ("COCO", "ucf") else self.args.split  # these two have no test split
        samples = CrowdDataset(self.args.data / SETS[name], split).samples
        whole = split == "test" and name in ("A", "B")
        return evenly([s for s in samples if s.ignore is None], None if whole else self.args.limit)

    def _count(self, sample: Sample, change: Change | None = None) -> float:
        picture = load_image(sample.path)
        return tchnet.predict(self.model, change(picture) if change else picture, scale=self.args.scale).count

    def pairs(self, name: str) -> np.ndarray:
        """The predicted counts, and the true ones."""
        return np.array([(self.count(sample), sample.count) for sample in self.samples(name)]).T

    def table(self) -> None:
        mae = {name: metrics.mae(*self.pairs(name)) for name in ("A", "B", "brt", "scut_A", "scut_B")}
        coco, empty, dense = self.pairs("COCO"), self.pairs("ade")[0], self.pairs("ucf")
        turn = partial(Image.Image.rotate, angle=90, expand=True)
        some = [sample for name in mae for sample in evenly(self.samples(name), 10)]
        changes = [abs(self.count(sample, turn) - self.count(sample)) / max(1, self.count(sample)) for sample in some]
        figures = [
            [mae["A"], mae["B"]],
            [mae["brt"]],
            [mae["scut_A"], mae["scut_B"]],
            [100 * np.mean(coco[0].round() != coco[1])],
            [100 * np.mean(empty >= 0.5), empty.max()],
            [np.sum(dense[0] < dense[1] / 4)],
            [100 * np.median(changes)],
        ]
        for name, row in zip(ROWS, figures):
            print(f"| {name} | {' / '.join(f'{value:.2f}' for value in row)} |")
        print(f"| score | {development_score(figures):.3f} |")
        for name in SETS:
            predicted, true = self.pairs(name)
            errors = f"MAE {metrics.mae(predicted, true):.2f}, RMSE {metrics.rmse(predicted, true):.2f}"
            print(f"{name}: {len(true)} pictures, {errors}, bias {np.mean(predicted - true):+.2f}")

    def stability(self) -> None:
        """How far resizing by up to 2%, or cropping 3 px, spreads a count."""
        some = [sample for name in SETS if name != "ade" for sample in evenly(self.samples(name), 5)]
        counts = np.array([[self.count(sample, nudge) for nudge in NUDGES] for sample in some])
        spread = np.ptp(counts, axis=1) / counts.max(1).clip(20)
        print(f"Spread over {len(some)} pictures: median {np.median(spread):.1%}, worst {spread.max():.1%}")

    def defects(self) -> None:
        """Part B under each defect, and as 4×4 mosaics."""
        some = evenly(self.samples("B"), 32)
        true = np.array([sample.count for sample in some])
        for name, change in DEFECTS.items():
            counts = np.array([self.count(sample, change) for sample in some])
            print(f"| {name} | MAE {metrics.mae(counts, true):.1f} | total {counts.sum() / true.sum() - 1:+.0%} |")
        for part in (some[::2], some[1::2]):
            mosaic = Image.new("RGB", (4096, 3072))
            for i, sample in enumerate(part):
                mosaic.paste(load_image(sample.path), (i % 4 * 1024, i // 4 * 768))
            print(
                f"Mosaic: {tchnet.predict(self.model, mosaic).count / sum(map(self.count, part)) - 1:+.1%} of its parts"
            )

    def points(self) -> None:
        """The F1 of `points()`, one to one within a radius."""
        for name in "AB":
            pairs = [(tchnet.predict(self.model, s.path).points(), s.points) for s in evenly(self.samples(name), 32)]
            total = sum(len(found) + len(true) for found, true in pairs)
            for radius in (8, 16):
                print(f"Part {name}, {radius} px: F1 {2 * sum(metrics.matches(*p, radius) for p in pairs) / total:.2f}")


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("name", metavar="MODEL")
    result.add_argument("--data", type=Path, required=True)
    result.add_argument("--split", choices=("val", "test"), default="val")
    result.add_argument("--limit", type=int, help="evenly spaced pictures a set; ShanghaiTech's test sets stay whole")
    result.add_argument("--only", nargs="+", choices=("table", "stability", "defects", "points"), default=["table"])
    add_model_arguments(result)
    return result


if __name__ == "__main__":
    report = Report(parser().parse_args())
    for part in report.args.only:
        getattr(report, part)()
