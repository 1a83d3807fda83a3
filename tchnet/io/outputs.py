"""Output files that lose nothing, and rows that stay text."""

import csv
import io
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@")


class RowWriter:
    """Writes one row at a time as JSON Lines, or as CSV in which a spreadsheet takes no text for a formula."""

    def __init__(self, stream: TextIO | io.StringIO, form: str, columns: Sequence[str]) -> None:
        self.stream, self.columns = stream, columns if form == "csv" else None
        if self.columns:
            self.write(dict(zip(columns, columns)))

    def write(self, row: dict[str, Any]) -> None:
        if self.columns:
            csv.writer(line := io.StringIO()).writerow(as_text(row.get(column)) for column in self.columns)
            self.stream.write(line.getvalue().removesuffix("\r\n") + "\n")
        else:
            self.stream.write(json.dumps(row) + "\n")


def as_text(value: Any) -> Any:
    """A cell that a spreadsheet shows as it is, wherever it splits rows and columns."""
    if not isinstance(value, str):
        return value
    value = printable(value)
    for start in _FORMULA_STARTS:  # where the list separator is a semicolon, a cell also starts after one
        value = value.replace(f";{start}", f";'{start}")
    return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value


def from_text(cell: str) -> str:
    """Undo `as_text`'s apostrophes."""
    cell = cell[1:] if cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_STARTS) else cell
    for start in _FORMULA_STARTS:
        cell = cell.replace(f";'{start}", f";{start}")
    return cell


def valid_unicode(name: object) -> str:
    """A file's name need not be."""
    return str(name).encode(errors="backslashreplace").decode()


def printable(name: object) -> str:
    """A name on one line."""
    return valid_unicode(name).translate({code: repr(chr(code))[1:-1] for code in (*range(32), 127)})


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block ends well."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        yield partial
        if path.exists():
            partial.chmod(path.stat().st_mode)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str, replace: bool = True) -> None:
    """Write a whole UTF-8 file or none of it."""
    with replacing(path) as partial:
        partial.write_text(text, "utf-8", "backslashreplace", newline="")
        if not replace and os.path.lexists(path):
            raise FileExistsError(f"{path} has appeared meanwhile, and is kept.")
