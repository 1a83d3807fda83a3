"""Count a folder or bucket of pictures and videos on a Ray cluster, into Parquet.

    pip install "ray[data]"
    python count_ray.py s3://bucket/archive s3://bucket/counts --workers 8 [--every 25] [--gpus 1]

Set RAY_ADDRESS to use a running cluster. Every worker must reach the files, and the model if it is a folder.
A file that cannot be read gets a row whose `error` says why.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs

import tchnet
from tchnet.io.folders import is_hidden
from tchnet.io.images import IMAGE_SUFFIXES
from tchnet.io.sources import OVERLAYS, SOURCE_ERRORS
from tchnet.io.video import VIDEO_SUFFIXES

try:
    import ray
except ImportError:
    sys.exit('This needs Ray: pip install "ray[data]". It has no build for Python 3.15 yet; use Python 3.14.')

SCHEMA = pa.schema({"source": "str", "frame": "int64", "time": "f8", "count": "f8", "scale": "f8", "error": "str"})


class Worker:
    """One model, which counts one file after another."""

    def __init__(self, files: fs.FileSystem, model: str, every: int, device: str) -> None:
        self.files, self.every = files, every
        self.model = tchnet.optimize(tchnet.load_model(model).to(device))

    def __call__(self, batch: pa.Table) -> pa.Table:
        return pa.Table.from_pylist([row for path in batch["path"].to_pylist() for row in self.rows(path)], SCHEMA)

    def rows(self, path: str) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory() as folder:
            local = path if isinstance(self.files, fs.LocalFileSystem) else str(Path(folder, PurePosixPath(path).name))
            try:
                if local != path:
                    fs.copy_files(path, local, self.files, fs.LocalFileSystem())
                for result in tchnet.predict_many(self.model, Path(local), every=self.every):
                    yield result.to_dict() | {"source": path}
            except SOURCE_ERRORS as error:
                yield {"source": path, "error": str(error).replace(local, path)}


def locate(place: str) -> tuple[fs.FileSystem, str]:
    return fs.FileSystem.from_uri(place if "://" in place else os.path.abspath(place))


def is_media(name: str) -> bool:
    path = PurePosixPath(name)
    hidden = any(map(is_hidden, path.parts)) or name.endswith(OVERLAYS)
    return path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not hidden


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", help="a folder, or a URI such as s3://bucket/folder")
    parser.add_argument("out", help="a new folder or URI for the Parquet files")
    parser.add_argument("--model", default="tchnet_mobile")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="count every Nth frame of a video")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gpus", type=float, default=0, help="for each worker")
    args = parser.parse_args()
    (files, root), (outputs, out) = locate(args.source), locate(args.out)
    if outputs.get_file_info(fs.FileSelector(out, allow_not_found=True)):
        parser.error("The output folder is not empty.")
    found = files.get_file_info(fs.FileSelector(root, recursive=True))
    if not (paths := sorted(item.path for item in found if item.is_file and is_media(item.path.removeprefix(root)))):
        parser.error("The source holds no pictures or videos.")
    model = os.path.abspath(args.model) if os.path.exists(args.model) else args.model
    ray.data.from_items([{"path": path} for path in paths]).map_batches(
        Worker,  # type: ignore[arg-type]
        fn_constructor_args=(files, model, args.every, "cuda" if args.gpus else "cpu"),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=args.workers),
        num_gpus=args.gpus,
    ).write_parquet(out, filesystem=outputs, min_rows_per_file=100_000)


if __name__ == "__main__":
    main()
