"""Count pictures, folders, videos and streams."""

import argparse
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..inference import Smoother, Zones, predict_many
from ..io.addresses import is_stream
from ..io.plots import check_plot
from ..io.sources import find_media, is_video
from .shared import (
    Failures,
    add_model_arguments,
    add_output_arguments,
    check_outputs,
    open_model,
    output_format,
    report,
)
from .writers import Overlays, Plot, Rows, names_one_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a picture, folder, video or URL; - for standard input; camera:0")
    add("--every", type=int, default=1, metavar="N", help="count every Nth frame of a video")
    add("--zones", type=Path, metavar="FILE", help="a LabelMe file, or JSON of {name: polygon}")
    add("--smooth", type=float, metavar="SECONDS", help="add the mean over this much of the past")
    add("--overlay", type=Path, metavar="PATH", help="a folder for heat maps; or for one input, a file")
    add("--plot", type=Path, metavar="FILE", help="draw the counts over time")
    add("--points", action="store_true", help="add head positions to JSON Lines, and mark them in overlays")
    add_output_arguments(parser, ("text", "jsonl", "csv"))
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    failures, sources = Failures(), list[Path | str]()
    for source in args.sources:
        try:
            sources += [source] if is_stream(source) else find_media(Path(source))
        except (OSError, ValueError) as error:
            failures(error)
    if not sources:
        raise ValueError("There is nothing to count.")
    form, files = output_format(args, "jsonl"), [source for source in sources if isinstance(source, Path)]
    _check(args, sources, files, form)
    zones = Zones.from_file(args.zones) if args.zones else None
    smoother = None if args.smooth is None else Smoother(args.smooth)
    model, videos = open_model(args.model, args), any(map(is_video, sources))
    results = predict_many(model, sources, scale=args.scale, every=args.every, on_error=failures)

    with _signals() as uninterrupted, ExitStack() as stack:
        (log := logging.getLogger("tchnet")).addHandler(notices := _Notices())
        stack.callback(log.removeHandler, notices)
        writers: list[Any] = [
            Rows(args.output, form, zones, smoothed=bool(smoother), streams=len(files) < len(sources))
        ]
        writers += [Overlays(args.overlay, files, zones, args.points)] if args.overlay else []
        writers += [Plot(args.plot, several=len(sources) > 1)] if args.plot else []
        for writer in writers:
            stack.callback(uninterrupted()(writer.close))
        quiet = args.quiet or (len(sources) == 1 and not videos)
        bar = tqdm(results, total=None if videos else len(sources), unit=" pictures", disable=quiet)
        stack.enter_context(closing(results))
        for result in stack.enter_context(bar):
            try:
                row = result.to_dict(points=args.points, zones=zones)
            except ValueError as error:
                raise ValueError(f"{result.source}: {error}") from error
            row = smoother(row) if smoother else row
            with uninterrupted():
                for writer in writers:
                    writer.write(result, row)
    return failures.status


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(record.getMessage())


def _check(args: argparse.Namespace, sources: list[Path | str], files: list[Path], form: str) -> None:
    if args.points and form != "jsonl" and not args.overlay:
        raise ValueError("--points needs --format jsonl, or --overlay.")
    named = args.overlay if args.overlay and names_one_file(args.overlay) else None
    if named and (len(sources) > 1 or (files and is_video(files[0]) != is_video(named))):
        raise ValueError(f"--overlay {named} holds one picture or video of the input's kind. Name a folder instead.")
    inputs = [*files, Path(args.model), *filter(None, [args.zones])]
    check_outputs([args.output, named, args.plot], inputs, args.force)
    if args.plot:
        check_plot(args.plot)


@contextmanager
def _signals() -> Iterator[Any]:
    """Ctrl-C and SIGTERM raise `KeyboardInterrupt`; but in the context that this yields, only once it ends."""
    held: list[int] | None = None

    def handle(number: int, _: object) -> None:
        if held is None:
            raise KeyboardInterrupt(number)
        held.append(number)

    @contextmanager
    def uninterrupted() -> Iterator[None]:
        nonlocal held
        held = arrived = list[int]()
        try:
            yield
        finally:
            held = None
        if arrived:
            raise KeyboardInterrupt(arrived[0])

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield uninterrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
