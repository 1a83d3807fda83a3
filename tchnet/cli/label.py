"""Write the model's head points as pre-labels, to be corrected in a labelling tool."""

import argparse
import os
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..datasets.formats import cvat, label_studio, labelme, spreadsheet
from ..datasets.label import Label
from ..inference import Result, predict_many
from ..io.images import IMAGE_SUFFIXES
from ..io.outputs import write_text
from ..io.sources import find_media, is_video
from .shared import Failures, add_model_arguments, open_model, report

_ONE_FILE: dict[str, Any] = {"cvat": cvat, "label-studio": label_studio, "csv": spreadsheet}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pictures", nargs="+", type=Path, metavar="PICTURES", help="pictures, or folders of them")
    parser.add_argument("--format", choices=("labelme", *_ONE_FILE), required=True)
    parser.add_argument("-o", "--output", type=Path, required=True, help="a folder for LabelMe, else a new file")
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    places = [Path(os.path.abspath(place)) for place in args.pictures]
    if any(is_video(place) and not place.is_dir() for place in args.pictures):
        raise ValueError("Labels are for picture files. Save some of the video's frames as pictures first.")
    files = list(dict.fromkeys(file for place in places for file in find_media(place, IMAGE_SUFFIXES)))
    root = Path(os.path.commonpath([place if place.is_dir() else place.parent for place in places]))
    targets = _labelme_targets(files, root, args.output) if args.format == "labelme" else {}
    if args.format == "labelme" and not (files := list(targets)):
        raise ValueError(f"Every picture has a label file in {args.output} already. They are never overwritten.")
    if not targets and os.path.lexists(args.output):
        raise ValueError(f"{args.output} exists, and labels are never overwritten. Name a new file.")

    model, failures, labels = open_model(args.model, args), Failures(), []
    name = Path(args.model).name if Path(args.model).exists() else args.model  # labels get shared; a path is private
    results = predict_many(model, files, scale=args.scale, on_error=failures)
    for result in tqdm(results, total=len(files), unit=" pictures", disable=args.quiet):
        if target := targets.get(Path(str(result.source))):
            labels.append(_label(result, target.parent))
            write_text(target, labelme.write(labels[-1], name), replace=False)
        else:
            labels.append(_label(result, root))
    if labels and not targets:
        write_text(args.output, _ONE_FILE[args.format].write(labels, name), replace=False)
    if labels:
        heads = sum(len(label.points) for label in labels)
        print(f"{args.output}: {heads} heads in {len(labels)} pictures, model-labelled")
    return failures.status


def _labelme_targets(files: list[Path], root: Path, folder: Path) -> dict[Path, Path]:
    """The label file of each picture that has none yet."""
    owners: dict[Path, Path] = {}
    for file in files:
        target = (folder / file.relative_to(root)).with_suffix(".json")
        if owners.setdefault(target, file) != file:
            raise ValueError(f"{file} and {owners[target]} would share {target}. Rename one.")
    targets = {file: target for target, file in owners.items() if not os.path.lexists(target)}
    if 0 < len(targets) < len(files):
        report(f"{len(files) - len(targets)} pictures have label files already, which are kept.")
    return targets


def _label(result: Result, start: Path) -> Label:
    source, points = Path(str(result.source)), result.points().double().numpy()
    return Label(Path(os.path.relpath(source, start)).as_posix(), source, (points * 10 // 1) / 10, size=result.size)
