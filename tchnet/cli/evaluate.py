"""Score a model on labelled pictures."""

import argparse
import io
import json
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..datasets import FOLDS, CrowdDataset, list_splits
from ..evaluation import evaluate, summarise
from ..io.outputs import RowWriter, printable, valid_unicode, write_text
from ..io.plots import check_plot, plot_scores
from .shared import add_model_arguments, add_output_arguments, check_outputs, open_model, output_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path)
    add("--split", choices=("train", "val", "test"), help="default: test, else val, else everything")
    add("--boxes", choices=("heads", "bodies"), help="what the labels' boxes are, where that is not clear")
    add("--skip-unlabelled", action="store_true", help="leave out the pictures that have no label")
    add("--folds", action="store_true", help="cross-validate; {fold} in --model stands for 0 to 4")
    add("--max-side", type=int, metavar="PX", help="use the native size, up to this longer side")
    add("--worst", type=int, default=5, metavar="N", help="list the N pictures with the largest error")
    add("--plot", type=Path, metavar="FILE", help="draw predicted against true counts")
    add("--submission", type=Path, metavar="FILE", help="write NWPU-Crowd's lines of 'id count'")
    add_output_arguments(parser, ("text", "json", "csv"))
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    runs = _runs(args)
    inputs = [path for data, _ in runs for sample in data.samples for path in (sample.path, sample.origin) if path]
    check_outputs([args.output, args.submission, args.plot], [*inputs, Path(args.model)], args.force)
    if args.plot:
        check_plot(args.plot)

    parts = []
    for dataset, source in runs:
        model, samples = open_model(source, args), tqdm(dataset.samples, unit=" pictures", disable=args.quiet)
        parts.append(evaluate(model, samples, scale=args.scale, max_side=args.max_side))
    rows = [row | {"image": valid_unicode(row["image"])} for part in parts for row in part.pop("pictures")]
    scores, labelled = summarise(rows), [row for row in rows if "true" in row]
    if args.folds:  # the papers average the folds' scores, which differs from pooling for RMSE
        scores = {key: sum(part[key] for part in parts) / FOLDS for key in scores if all(key in part for part in parts)}
    worst = sorted(labelled, key=lambda row: -abs(row["error"]))[: args.worst]

    lines = [f"fold {fold}: {_figures(part)}" for fold, part in enumerate(parts) if args.folds]
    lines.append(f"{len(rows)} pictures: {_figures(scores) or 'no labels to score against'}")
    lines += [f"  {printable(row['image'])}: {row['predicted']:.1f} for {row['true']:g}" for row in worst]
    content = summary = "\n".join(lines) + "\n"
    if (form := output_format(args, "json")) == "json":
        folds = {"folds": parts} if args.folds else {}
        content = json.dumps(scores | folds | {"worst": worst, "pictures": rows}, indent=1) + "\n"
    elif form == "csv":
        table = RowWriter(text := io.StringIO(), form, list(dict.fromkeys(key for row in rows for key in row)))
        for row in rows:
            table.write(row)
        content = text.getvalue()
    if args.output:
        write_text(args.output, content)
    if args.submission:
        write_text(args.submission, "".join(f"{Path(row['image']).stem} {row['predicted']:.4f}\n" for row in rows))
    print(summary if args.output else content, end="")
    if args.plot:
        if not labelled:
            raise ValueError("--plot needs labels, and these pictures have none.")
        plot_scores(args.plot, [row["predicted"] for row in labelled], [row["true"] for row in labelled])
    return 0


def _runs(args: argparse.Namespace) -> list[tuple[CrowdDataset, str]]:
    """Each dataset, with the model to score on it."""
    options: dict[str, Any] = {"boxes": args.boxes, "skip_unlabelled": args.skip_unlabelled}
    if args.folds:
        datasets = (CrowdDataset(args.dataset, "test", fold=fold, **options) for fold in range(FOLDS))
        return [(dataset, args.model.replace("{fold}", str(fold))) for fold, dataset in enumerate(datasets)]
    splits = [args.split] if args.split else [name for name in list_splits(args.dataset) if name != "train"]
    return [
        (CrowdDataset(args.dataset, "test" if "test" in splits else next(iter(splits), None), **options), args.model)
    ]


def _figures(scores: dict[str, float]) -> str:
    return "  ".join(f"{key.upper()} {value:.{3 if key == 'nae' else 2}f}" for key, value in scores.items())
