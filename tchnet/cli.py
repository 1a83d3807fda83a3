"""The `tchnet` command."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import torch
from torch import nn
from tqdm import tqdm

from . import __version__
from .datasets import FOLDS, CrowdDataset, list_splits
from .evaluation import evaluate, summarise
from .export import export_onnx
from .inference import find_media, predict_many
from .models import list_models, load_model
from .models.pretrained import weights_table
from .optimization import optimize
from .outputs import OVERLAY_NAMES, OverlayWriter, RowWriter, names_one_file
from .result import Result
from .video import VIDEO_SUFFIXES


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, or 1 if anything failed."""
    args = _parser().parse_args(argv)
    try:
        return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        _report(error)
    except KeyboardInterrupt:
        return 130
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tchnet", description="Count people in pictures and video.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    count = commands.add_parser("count", help="count pictures, folders and videos")
    score = commands.add_parser("evaluate", help="score a model on labelled pictures")
    export = commands.add_parser("export", help="write a model as one ONNX file")
    listing = commands.add_parser("list", help="list the models and their weights")
    for command, run in ((count, _count), (score, _evaluate), (export, _export), (listing, _list)):
        command.set_defaults(run=run)
    for command in (count, score, export):
        command.add_argument("--model", default="tchnet_mobile", help="a registry name, a folder or a Hub repo")
        command.add_argument("--force", action="store_true", help="replace a named output file, but never an input")
    for command, forms in ((count, ("text", "jsonl", "csv")), (score, ("text", "json", "csv"))):
        command.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
        command.add_argument("--scale", type=float, help="working size over original size (default: chosen by picture)")
        command.add_argument("--format", choices=forms, help="default: from --output's suffix, or text")
        command.add_argument("-o", "--output", type=Path, help="write here instead of to standard output")
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress bar")

    count.add_argument("sources", nargs="+", type=Path, metavar="SOURCE")
    count.add_argument("--overlay", type=Path, metavar="PATH", help="a folder for heat maps; or for one input, a file")
    count.add_argument("--every", type=int, default=1, metavar="N", help="count every Nth frame of a video")
    count.add_argument("--points", action="store_true", help="add head positions to JSON Lines")

    score.add_argument("dataset", type=Path)
    score.add_argument("--split", choices=("train", "val", "test"), help="default: test, else val, else everything")
    score.add_argument("--folds", action="store_true", help="cross-validate; {fold} in --model stands for 0 to 4")
    score.add_argument("--max-side", type=int, metavar="PX", help="use the native size, up to this longer side")
    score.add_argument("--worst", type=int, default=5, metavar="N", help="list the N pictures with the largest error")
    score.add_argument("--submission", type=Path, metavar="FILE", help="write NWPU-Crowd's lines of 'id count'")

    export.add_argument("output", type=Path, help="the .onnx file")
    return parser


def _report(error: Exception) -> None:
    tqdm.write(f"tchnet: {error}", file=sys.stderr)


def _open_model(source: str, device: str | None) -> nn.Module:
    best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    chosen = best if device in (None, "auto") else torch.device(str(device))
    if chosen.type not in ("cpu", best.type):
        raise ValueError(f"There is no {chosen.type} device here.")
    return optimize(load_model(source).to(chosen))


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path], force: bool) -> None:
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError(f"{paths[0]} is named for two outputs.")
    for path in filter(Path.is_file, paths):
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"{path} is an input, and will not be overwritten.")
        if not force:
            raise ValueError(f"{path} exists. Add --force to replace it.")


@contextmanager
def _opened(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8", newline="") as file:
        yield file


def _format(args: argparse.Namespace, json_form: str) -> str:
    suffix = args.output.suffix.lower() if args.output else ""
    return args.format or {".csv": "csv", ".json": json_form, ".jsonl": json_form}.get(suffix, "text")


def _printable(path: Path | str | None) -> str:
    return str(path).encode(errors="backslashreplace").decode()  # a file name need not be valid Unicode


def _count(args: argparse.Namespace) -> int:
    failed = False

    def on_error(error: Exception) -> None:
        nonlocal failed
        failed = True
        _report(error)

    files: list[Path] = []
    for source in args.sources:
        try:  # a folder's earlier heat maps would be counted a second time
            files += [file for file in find_media(source) if file == source or not any(map(file.match, OVERLAY_NAMES))]
        except (OSError, ValueError) as error:
            on_error(error)
    if not files:
        raise ValueError("There is nothing to count.")
    form, videos = _format(args, "jsonl"), any(file.suffix.lower() in VIDEO_SUFFIXES for file in files)
    if args.points and form != "jsonl":
        raise ValueError("--points needs --format jsonl.")
    named = args.overlay if args.overlay and names_one_file(args.overlay) else None
    if named and (len(files) > 1 or videos != (named.suffix.lower() in VIDEO_SUFFIXES)):
        raise ValueError(
            f"--overlay {named} holds one picture or one video of the input's kind. Name a folder instead."
        )
    _check_outputs([args.output, named], files, args.force)

    model = _open_model(args.model, args.device)
    results = predict_many(model, files, scale=args.scale, every=args.every, on_error=on_error)
    overlays = OverlayWriter(args.overlay, files) if args.overlay else None
    quiet = args.quiet or (len(files) == 1 and not videos)
    with _opened(args.output) as stream:
        rows = RowWriter(stream, form, ("source", "frame", "time", "count", "scale"))
        try:
            for result in tqdm(results, total=None if videos else len(files), unit=" pictures", disable=quiet):
                with tqdm.external_write_mode(stream):
                    stream.write(_sentence(result)) if form == "text" else rows.write(_row(result, args.points))
                    stream.flush()
                if overlays:
                    overlays.write(result)
        finally:
            if overlays:
                overlays.close()
    return int(failed)


def _sentence(result: Result) -> str:
    moment = "" if result.time is None else f" frame {result.frame} at {result.time:.2f} s"
    return f"{_printable(result.source)}{moment}: {result.count:.1f}\n"


def _row(result: Result, points: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"source": _printable(result.source)}
    if result.time is not None:
        row |= {"frame": result.frame, "time": round(result.time, 3)}
    row |= {"count": round(result.count, 2), "scale": round(result.scale, 4)}
    return row | ({"points": result.points().double().round(decimals=1).tolist()} if points else {})


def _evaluate(args: argparse.Namespace) -> int:
    if args.folds:
        runs = [
            (CrowdDataset(args.dataset, "test", fold=k), args.model.replace("{fold}", str(k))) for k in range(FOLDS)
        ]
    else:
        split = args.split or next((name for name in ("test", "val") if name in list_splits(args.dataset)), None)
        runs = [(CrowdDataset(args.dataset, split), args.model)]
    inputs = [
        path for dataset, _ in runs for sample in dataset.samples for path in (sample.path, sample.origin) if path
    ]
    _check_outputs([args.output, args.submission], inputs, args.force)

    parts = []
    for dataset, source in runs:
        model, samples = _open_model(source, args.device), tqdm(dataset.samples, unit=" pictures", disable=args.quiet)
        parts.append(evaluate(model, samples, scale=args.scale, max_side=args.max_side))
    rows = [row | {"image": _printable(row["image"])} for part in parts for row in part.pop("pictures")]
    scores = summarise(rows)
    if args.folds:  # the papers average the folds' scores, which differs from pooling for RMSE
        scores = {key: sum(part[key] for part in parts) / FOLDS for key in scores if all(key in part for part in parts)}
    worst = sorted((row for row in rows if "error" in row), key=lambda row: -abs(row["error"]))[: args.worst]

    if args.submission:
        with _opened(args.submission) as stream:
            stream.writelines(f"{Path(row['image']).stem} {row['predicted']:.4f}\n" for row in rows)
    with _opened(args.output) as stream:
        if (form := _format(args, "json")) == "json":
            folds = {"folds": parts} if args.folds else {}
            print(json.dumps(scores | folds | {"worst": worst, "pictures": rows}, indent=1), file=stream)
        elif form == "csv":
            table = RowWriter(stream, form, list(dict.fromkeys(key for row in rows for key in row)))
            for row in rows:
                table.write(row)
        else:
            for fold, part in enumerate(parts if args.folds else ()):
                print(f"fold {fold}: {_figures(part)}", file=stream)
            print(f"{len(rows)} pictures: {_figures(scores) or 'no labels to score against'}", file=stream)
            for row in worst:
                print(f"  {row['image']}: {row['predicted']:.1f} for {row['true']:g}", file=stream)
    return 0


def _figures(scores: dict[str, float]) -> str:
    return "  ".join(f"{key.upper()} {value:.{3 if key == 'nae' else 2}f}" for key, value in scores.items())


def _export(args: argparse.Namespace) -> int:
    _check_outputs([args.output], [], args.force)
    model = load_model(args.model)
    export_onnx(model, args.output)
    print(f"{args.output}: takes {f'{model.tile_size}×{model.tile_size} tiles' if model.tile_size else 'any size'}")
    return 0


def _list(args: argparse.Namespace) -> int:
    table = weights_table()
    for name in list_models():
        place = table.get(name, "backbone" if name.startswith("cmt_") else "no weights")
        print(f"{name:<15}{'bundled weights' if Path(place).is_absolute() else place}")
    return 0
