"""Tables as people and spreadsheets save them: microphone positions, and true directions."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bltools.errors import InputError
from bltools.storage.typed import MAX_BYTES, read_text

LENGTHS = {"": 1.0, "m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001}
ANGLES = {"": 1.0, "deg": 1.0, "degrees": 1.0, "°": 1.0, "rad": 180 / math.pi, "radians": 180 / math.pi}
TIMES = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 0.001}
UNITS = dict.fromkeys(("x", "y", "z", "distance"), LENGTHS)
UNITS |= dict.fromkeys(("azimuth", "elevation"), ANGLES) | dict.fromkeys(("start", "end"), TIMES)
SYNONYMS = {"az": "azimuth", "el": "elevation", "filename": "file", "file_name": "file", "path": "file", "stop": "end"}


@dataclass(frozen=True)
class Table:
    """Columns of text by lower-case name. Those that UNITS knows have their unit taken off the name."""

    path: Path
    lines: list[int]
    columns: dict[str, list[str]]
    scales: dict[str, float]

    def numbers(self, name: str, blank: float | None = None) -> np.ndarray:
        """In metres, degrees or seconds. `blank` stands for an empty cell or a missing column."""
        values = []
        for line, cell in zip(self.lines, self.columns.get(name, [""] * len(self.lines)), strict=True):
            value = number(cell)
            if value is None and (cell or blank is None):
                raise InputError(f"{self.path}, line {line}: {name} is '{cell}', which is not a number")
            values.append(blank if value is None else value * self.scales.get(name, 1))
        return np.array(values, float)


def number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", ".").replace("−", "-").removesuffix("°"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


def read_positions(path: Path) -> tuple[np.ndarray, list[int]]:
    """Positions in metres, and the line of each. Without a header, a table has just x, y and optionally z."""
    rows = read_cells(path)
    table = _under_header(path, rows, {"x", "y"})
    if table is None:
        first = next((n for n, cells in rows.items() if any(number(cell) is not None for cell in cells)), 0)
        rows = {n: cells for n, cells in rows.items() if n >= first}
        columns = [list(column) for column in zip(*rows.values(), strict=False) if any(column)]
        if len(columns) not in (2, 3) or any(sum(map(bool, cells)) > len(columns) for cells in rows.values()):
            raise InputError(f"{path} needs the header x,y,z, or just those three numbers on each line")
        if columns[0] in ([str(start + k) for k in range(len(rows))] for start in (0, 1)):
            raise InputError(f"{path}: the first column may be x or just numbering; add a header such as mic,x,y")
        table = Table(path, list(rows), dict(zip("xyz", columns, strict=False)), {})
    heights = table.numbers("z", None if "z" in table.columns else 0)
    return np.stack([table.numbers("x"), table.numbers("y"), heights], axis=1), table.lines


def read_truth(path: Path) -> Table:
    table = _under_header(path, read_cells(path, 100 << 20), {"file", "azimuth"})
    if table is None or not table.lines:
        raise InputError(f"{path} needs a header with the columns file and azimuth, and a row for each recording")
    return table


def read_cells(path: Path, limit: int = MAX_BYTES) -> dict[int, list[str]]:
    """The cells of each row that has any, by line number."""
    lines = ["" if line.startswith("# ") else line.strip(" ") for line in read_text(path, limit).splitlines()]
    filled = [line for line in lines if line]
    # A comma may be a decimal one, so it separates only where nothing else does.
    separator = next((s for s in ";\t|," if sum(s in line for line in filled) >= len(filled) / 2), " ")
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; is a quotation mark missing?") from error
    return {line: cells for line, cells in rows if any(cells)}


def _under_header(path: Path, rows: dict[int, list[str]], required: set[str]) -> Table | None:
    """The rows after the first one that names the `required` columns."""
    start = next((n for n, cells in rows.items() if required <= {_name(cell)[0] for cell in cells}), None)
    if start is None:
        return None
    places: dict[str, int] = {}
    header, scales = rows[start], {}
    for place, (name, unit) in enumerate(map(_name, header)):
        if name in places:
            raise InputError(f"{path}: '{header[places[name]]}' and '{header[place]}' are both {name}; keep one")
        if name in UNITS and unit not in UNITS[name]:
            known = ", ".join(filter(None, UNITS[name]))
            raise InputError(f"{path}: the column '{header[place]}' has an unknown unit; use {known}")
        if name:
            places[name], scales[name] = place, UNITS.get(name, {"": 1})[unit]
    rows = {n: cells for n, cells in rows.items() if n > start and cells != header}
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more values than the header has; use decimal points")
    columns = {name: ["".join(cells[at : at + 1]) for cells in rows.values()] for name, at in places.items()}
    return Table(path, list(rows), columns, scales)


def _name(heading: str) -> tuple[str, str]:
    """A column's name and unit, from the likes of `Azimuth (deg)` and `x_mm`."""
    words = re.findall(r"[^\W_]+|°", heading.lower())
    first = SYNONYMS.get(words[0], words[0]) if words else ""
    units = [word for word in words[1:] if word in LENGTHS | ANGLES | TIMES]
    is_bracketed = re.match(r"\W*\w+\s*[(\[/]", heading)
    if first in UNITS and (is_bracketed or len(units) == len(words) - 1 or first in "xyz"):
        return first, "_".join(word for word in words[1:] if word not in ("in", "pos", "position", "coordinate"))
    return SYNONYMS.get("_".join(words), "_".join(words)), ""
