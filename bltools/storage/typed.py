"""Files that people type: YAML documents and tables of numbers."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bltools.errors import InputError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 20
UNITS = {"": 1.0, "m": 1.0, "cm": 0.01, "mm": 0.001}


def read_text(path: Path) -> str:
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MB, too large for a scene or a geometry; is it the right file?")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; if it is the right file, save it as UTF-8") from error


def parse_yaml(text: str, name: str) -> Any:
    """Dicts with lower-case keys, lists and strings.

    Scalars are left for the schema to convert, since YAML's own rules read 045 as 37 and 4e-2 as text.
    """
    budget = MAX_VALUES

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal budget
        budget -= 1
        if budget < 0 or depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key_node, value in node.value:
            key = str(plain(key_node, depth + 1)).lower()
            if key in mapping:
                raise InputError(f"{name}, line {key_node.start_mark.line + 1}: '{key}' is there twice; keep one")
            mapping[key] = plain(value, depth + 1)
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping

    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return plain(root, 0) if root else {}
    except RecursionError:
        raise InputError(
            f"{name} has over {MAX_VALUES:,} values or {MAX_DEPTH} levels, with its aliases expanded"
        ) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = "; indent with spaces, not tabs" if "\\t" in str(error.problem) else ""
        raise InputError(f"{name}, line {line}: not valid YAML: {error.problem}{hint}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{name} is not valid YAML: {str(error).splitlines()[0]}") from error


def read_positions(path: Path) -> tuple[np.ndarray, list[int]]:
    """Positions in metres from a table with the columns x, y and optionally z, and the line of each.

    Without a header, the table has just those columns. A header may give a unit, as in `x (mm)`.
    """
    rows = _cells(read_text(path))
    header = next((n for n, cells in rows.items() if {"x", "y"} <= _columns(cells).keys()), None)
    if header is not None:
        columns, width = _columns(rows[header]), len(rows[header])
        for index, cell in enumerate(rows[header]):
            if re.match(r"z\b|z_", cell.lower()) and columns.get("z", (None,))[0] != index:
                raise InputError(f"{path}: the column '{cell}' is unclear; have one z, in m, cm or mm")
        rows = {n: cells for n, cells in rows.items() if n > header and cells != rows[header]}
    else:
        first = next((n for n, cells in rows.items() if any(_number(cell) is not None for cell in cells)), 0)
        rows = {n: [cell for cell in cells if cell] for n, cells in rows.items() if n >= first}
        if {len(cells) for cells in rows.values()} not in ({2}, {3}):
            raise InputError(f"{path} needs the header x,y,z, or just those three numbers on each line")
        width = len(rows[first])
        columns = {axis: (index, "") for index, axis in enumerate("xyz"[:width])}
    positions = np.zeros((len(rows), 3))
    for row, (line, cells) in enumerate(rows.items()):
        if any(cells[width:]):
            raise InputError(f"{path}, line {line}: more values than the header has; use decimal points")
        for axis, (index, unit) in columns.items():
            cell = cells[index] if index < len(cells) else ""
            value = _number(cell)
            if value is None:
                raise InputError(f"{path}, line {line}: {axis} is '{cell}', which is not a number")
            positions[row, "xyz".index(axis)] = value * UNITS[unit]
    return positions, list(rows)


def _cells(text: str) -> dict[int, list[str]]:
    """The cells of each line that has any, by line number."""
    lines = {n: line for n, line in enumerate(text.splitlines(), 1) if line.strip() and line.strip()[0] != "#"}
    # A comma may be a decimal one, so it separates only where nothing else does.
    separator = next((s for s in ";\t|," if sum(s in line for line in lines.values()) > len(lines) / 2), None)
    rows = {
        n: next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()
        for n, line in lines.items()
    }
    return {n: [cell.strip() for cell in cells] for n, cells in rows.items() if "".join(cells).strip()}


def _columns(cells: list[str]) -> dict[str, tuple[int, str]]:
    """The index and unit of each of x, y and z that a header names."""
    matches = (re.fullmatch(r"([xyz])(?:[\s_/(\[]+(m|cm|mm)[)\]]?)?", cell.lower()) for cell in cells)
    return {match[1]: (index, match[2] or "") for index, match in enumerate(matches) if match}


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
