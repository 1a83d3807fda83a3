"""CSV as spreadsheets save it: image,x,y or image,count; or makesense.ai's label,x,y,file,width,height."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...io.images import IMAGE_SUFFIXES
from ...io.outputs import RowWriter, from_text
from ..label import Label, LabelFile, as_points, stated_size

_Row = tuple[int, list[str]]  # the line number and the cells
_COLUMNS = ("x", "y", "count", "label", "image_width", "image_height")
_MAKESENSE = ["label", "x", "y", "image", "image_width", "image_height"]
_NUMBER = {
    ".": re.compile(r"[+-]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d{1,3}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")  # no picture is 100,000 pixels wide


def read(file: LabelFile) -> list[Label]:
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(file.text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise ValueError(f"line {reader.line_num}: {error}") from error
        for index, (_, row) in enumerate(rows):
            names = [cell.lower() for cell in row]
            if "image" in names and ({"x", "y"} <= {*names} or "count" in names):
                rows = rows[index + 1 :]
            elif _is_makesense(row):
                names, rows = _MAKESENSE, rows[index:]
            else:
                continue
            wanted = ["image", *(name for name in _COLUMNS if name in names)]
            return _labels(_select(rows, names, wanted), wanted, delimiter, file.path)
    return []


def _is_makesense(row: Sequence[str]) -> bool:
    """By its file's name alone, so that a first row with a bad number is refused, and not skipped as a title."""
    return len(row) >= 6 and Path(row[3]).suffix.lower() in IMAGE_SUFFIXES and not any(row[6:])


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


def _decimal_mark(rows: Sequence[_Row], delimiter: str, has_points: bool) -> str:
    """The file's decimal mark. A number such as 1,234 settles nothing by itself."""
    cells = [(line, cell) for line, row in rows for cell in row[1:] if re.search(r"\d[.,]|[.,]\d", cell)]
    for _, cell in cells:
        fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if fits and not _COULD_BE_THOUSANDS.fullmatch(cell):
            return fits[0] if len(fits) == 1 else "." if "." in cell else ","
    usual = {",": ".", ";": ","}.get(delimiter, ".")
    for line, cell in cells:
        if _COULD_BE_THOUSANDS.fullmatch(cell) and (usual not in cell or not has_points):
            raise ValueError(f"line {line}: {cell} could be a decimal or thousands. Save without thousands separators")
    return usual


def _labels(rows: Sequence[_Row], columns: Sequence[str], delimiter: str, path: Path) -> list[Label]:
    mark = _decimal_mark(rows, delimiter, "x" in columns)

    def number(line: int, cell: str) -> float:
        if not (_NUMBER[mark].fullmatch(cell) and re.search(r"\d", cell)):
            raise ValueError(f"line {line}: {cell!r} is not a number with {mark!r} as its decimal mark")
        return float(cell.replace("," if mark == "." else ".", "").replace(",", "."))

    pictures: dict[str, list[tuple[int, dict[str, str]]]] = defaultdict(list)
    for line, cells in rows:
        pictures[from_text(cells[0])].append((line, dict(zip(columns, cells))))
    labels = []
    for name, own in pictures.items():
        heads = [(line, row) for line, row in own if row.get("x") or row.get("y")]
        counts = [(line, number(line, row["count"])) for line, row in own if row.get("count") or "x" not in row]
        points = as_points([(number(line, row["x"]), number(line, row["y"])) for line, row in heads])
        label = Label(name, path, points, [row.get("label", "") for _, row in heads])
        if "image_width" in columns and "image_height" in columns:
            line, row = own[0]
            label.size = stated_size(*(row[key] and number(line, row[key]) for key in ("image_width", "image_height")))
        for line, count in counts:
            if count < 0:
                raise ValueError(f"line {line}: a count cannot be negative")
            if heads and count != len(heads) and [n for _, n in counts] != [1] * len(heads):
                raise ValueError(f"line {line}: {name} has the count {count:g}, but {len(heads)} points")
            if not heads and (count or "x" not in columns):
                if label.count is not None:
                    raise ValueError(f"line {line}: {name} is labelled twice")
                label.count = count
        labels.append(label)
    return labels


def write(labels: Sequence[Label], model: str) -> str:
    table = RowWriter(text := io.StringIO(), "csv", ["image", "x", "y", "source"])
    for label in labels:
        for x, y in label.points.tolist() or [("", "")]:
            table.write({"image": label.name, "x": x, "y": y, "source": f"model-labelled by {model}"})
    return text.getvalue()
