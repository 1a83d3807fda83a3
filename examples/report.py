"""Measure a model through `predict`'s defaults, for its model card and docs/accuracy.md.

    python examples/report.py tchnet_mobile --data ShanghaiTech --only scores --plot counts.png
    python examples/report.py runs/mobile/held_out --data ShanghaiTech --split val

"val" is every fifth training picture. Use it for every choice, and "test" only for a checkpoint being released.
"""

import argparse
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageFilter, ImageOps

import tchnet
from crops import open_sources
from recipe import Recipe
from tchnet import metrics
from tchnet.datasets import CrowdDataset, Sample
from tchnet.images import load_image

Change = Callable[[Image.Image], Image.Image]
RADII = (8, 16)


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def blur(image: Image.Image, sigma: float) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(sigma))


def dim(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image) * 0.3
    return Image.fromarray((pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8))


CHANGES: dict[str, Change] = {
    "none": lambda image: image,
    **{f"scale {factor}": partial(ImageOps.scale, factor=factor) for factor in (0.25, 0.5, 2, 3.6)},
    **{f"blur, σ = {sigma} px": partial(blur, sigma=sigma) for sigma in (1, 2, 3)},
    **{f"JPEG quality {quality}": partial(jpeg, quality=quality) for quality in (50, 20, 10)},
    "grey": ImageOps.grayscale,
    "30% light, noise": dim,
    "half size, blur, JPEG 30": lambda image: jpeg(blur(ImageOps.scale(image, 0.5), 0.6), 30),
}


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(
        *(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)),
        "",
        sep="\n",
        flush=True,
    )


def open_split(root: Path, split: str) -> list[Sample]:
    return open_sources(root, Recipe())[0].val if split == "val" else CrowdDataset(root, split).samples


def true_counts(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.count for sample in samples])


class Report:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.model = args, tchnet.optimize(tchnet.load_model(args.model))
        self.parts = {part: open_split(args.data / f"part_{part}_final", args.split) for part in "AB"}

    def counts(self, samples: Sequence[Sample], change: Change = CHANGES["none"]) -> np.ndarray:
        return np.array([tchnet.predict(self.model, change(load_image(sample.path))).count for sample in samples])

    def scores(self) -> None:
        """The counts' errors, and precision / recall / F1 of `points()`."""
        figure, rows = Figure((8, 3.8), layout="tight"), []
        for axes, (part, samples) in zip(figure.subplots(1, 2), self.parts.items()):
            counts, true, found, hits, scales = [], true_counts(samples), 0, np.zeros(len(RADII)), []
            for sample, result in zip(samples, tchnet.predict_many(self.model, [s.path for s in samples])):
                assert sample.points is not None
                counts.append(result.count)
                scales.append(result.scale)
                found += len(points := result.points())
                hits += [metrics.matches(points, sample.points, radius) for radius in RADII]
            errors = [
                f"{metrics.mae(counts, true):.2f}",
                f"{metrics.rmse(counts, true):.1f}",
                f"{metrics.nae(counts, true):.3f}",
            ]
            located = [f"{n / found:.2f} / {n / true.sum():.2f} / {2 * n / (found + true.sum()):.2f}" for n in hits]
            rows.append([part, *errors, f"{np.mean(np.array(scales) != 1):.0%}", *located])
            axes.axline((1, 1), (2, 2), color="grey", linewidth=0.8)
            axes.loglog(true, counts, ".", markersize=4)
            axes.set(title=f"Part {part}, {self.args.split}", xlabel="true count", ylabel="predicted count")
            axes.set(xlim=(limits := (true.min() / 1.5, true.max() * 1.5)), ylim=limits)
        table(["part", "MAE", "RMSE", "NAE", "rescaled", *(f"points within {radius} px" for radius in RADII)], rows)
        if self.args.plot:
            figure.savefig(self.args.plot, dpi=90)

    def scale(self) -> None:
        """Part B enlarged 3.6×, and in 4×4 mosaics."""
        samples = self.parts["B"]
        native, true = self.counts(samples), true_counts(samples)
        before, after = metrics.mae(native, true), metrics.mae(self.counts(samples, CHANGES["scale 3.6"]), true)
        print(f"Enlarged 3.6×: MAE {after:.2f}, which is {after / before:.2f}× the native {before:.2f}")
        ratios = []
        for first in range(0, len(samples) - 15, 16):
            mosaic = Image.new("RGB", (4096, 3072))
            for i, sample in enumerate(samples[first : first + 16]):
                mosaic.paste(load_image(sample.path), (i % 4 * 1024, i // 4 * 768))
            ratios.append(tchnet.predict(self.model, mosaic).count / native[first : first + 16].sum() - 1)
        print(f"{len(ratios)} mosaics: from {min(ratios):+.1%} to {max(ratios):+.1%} of the sum of their parts\n")

    def cameras(self) -> None:
        """MAE, and the change in the total count, under each defect."""
        rows = []
        for name, change in CHANGES.items():
            rows.append([name])
            for samples in (part[:: self.args.every] for part in self.parts.values()):
                counts, true = self.counts(samples, change), true_counts(samples)
                rows[-1] += [f"{metrics.mae(counts, true):.1f}", f"{counts.sum() / true.sum() - 1:+.0%}"]
        table(["change", "A: MAE", "A: bias", "B: MAE", "B: bias"], rows)


def main() -> None:
    parts = ["scores", "scale", "cameras"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True, help="the ShanghaiTech folder")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="use every Nth picture for the cameras' table"
    )
    parser.add_argument("--plot", type=Path, help="save predicted against true counts here")
    report = Report(parser.parse_args())
    for part in report.args.only:
        getattr(report, part)()


if __name__ == "__main__":
    main()
