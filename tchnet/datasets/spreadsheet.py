"""Read a CSV of image,x,y or image,count as spreadsheets save it."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from .sample import Label, as_points

_Row = tuple[int, list[str]]  # the line number and the cells
_NUMBER = {
    ".": re.compile(r"[+-]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")  # no picture is 100,000 pixels wide


def read_csv(path: Path) -> list[Label]:
    """The file's labels, or none if it has no header with `image` and either `x` and `y` or `count`."""
    text = path.read_text(encoding="utf-8-sig")
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            for header in reader:
                names = [cell.strip().lower() for cell in header]
                for wanted in (["image", "x", "y"], ["image", "count"]):
                    if set(wanted) <= set(names):
                        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                        return _labels(_select(rows, names, wanted), delimiter, path)
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num}: {error}") from error
    return []


def _select(rows: Sequence[_Row], names: list[str], wanted: list[str]) -> list[_Row]:
    """The wanted columns of the rows that hold data."""
    if any(names.count(name) > 1 for name in wanted):
        raise ValueError(f"the header {names} repeats a column")
    selected = []
    for line, row in rows:
        if any(row[len(names) :]):
            raise ValueError(f"line {line} has more cells than the header. Quote decimal commas, or use semicolons")
        cells = [row[index] if index < len(row) else "" for index in map(names.index, wanted)]
        if not any(cells) or [cell.lower() for cell in cells] == wanted:
            continue
        if not cells[0]:
            raise ValueError(f"line {line} names no image")
        selected.append((line, [cells[0], *(re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", cell) for cell in cells[1:])]))
    if not selected:
        raise ValueError("has a header but no rows")
    return selected


def _decimal_mark(rows: Sequence[_Row], delimiter: str) -> str:
    """The file's decimal mark. A number such as 1,234 settles nothing by itself."""
    cells = [(line, cell) for line, row in rows for cell in row[1:] if "." in cell or "," in cell]
    for _, cell in cells:
        fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if fits and not _COULD_BE_THOUSANDS.fullmatch(cell):
            return fits[0] if len(fits) == 1 else "." if "." in cell else ","
    usual = {",": ".", ";": ","}.get(delimiter, ".")
    for line, cell in cells:
        if _COULD_BE_THOUSANDS.fullmatch(cell) and (usual not in cell or len(rows[0][1]) == 2):
            raise ValueError(f"line {line}: {cell} could be a decimal or thousands. Save without thousands separators")
    return usual


def _labels(rows: Sequence[_Row], delimiter: str, path: Path) -> list[Label]:
    mark = _decimal_mark(rows, delimiter)

    def number(line: int, cell: str) -> float:
        if not (_NUMBER[mark].fullmatch(cell) and re.search(r"\d", cell)):
            raise ValueError(f"line {line}: {cell!r} is not a number with {mark!r} as its decimal mark")
        return float(cell.replace("," if mark == "." else ".", "").replace(",", "."))

    if len(rows[0][1]) == 2:
        counts = [Label(name, number(line, count), path) for line, (name, count) in rows]
        for (line, _), label in zip(rows, counts):
            if label.value < 0:
                raise ValueError(f"line {line}: a count cannot be negative")
        return counts
    points: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for line, (name, x, y) in rows:
        points[name] += [(number(line, x), number(line, y))] if x or y else []
    return [Label(name, as_points(heads), path) for name, heads in points.items()]
