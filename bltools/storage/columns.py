"""Labels and estimates: named arrays whose first axis is the row."""

import numpy as np

from bltools.errors import InputError

Columns = dict[str, np.ndarray]


def take(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def join(parts: list[Columns]) -> Columns:
    """One part after another. A label that a part lacks, or has fewer values of, is filled up with NaN or nothing."""
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        having = [part[name] for part in parts if name in part]
        if len(having) == len(parts) and len({(column.shape[1:], column.dtype.kind == "U") for column in having}) == 1:
            joined[name] = np.concatenate(having)
            continue
        rank, kinds = max(column.ndim for column in having), {column.dtype.kind for column in having}
        blank = "" if "U" in kinds else 0 if kinds <= {"b", "u"} else -1 if name == "track" else np.nan
        shapes = [column.shape[1:] + (1,) * (rank - column.ndim) for column in having]
        dtype = np.result_type(*(column.astype(str) if blank == "" else column for column in having))
        starts = np.cumsum([0, *(len(next(iter(part.values()))) for part in parts)])
        whole = joined[name] = np.full(
            (starts[-1], *map(max, zip(*shapes, strict=True))), blank, float if blank is np.nan else dtype
        )
        for start, column, shape in zip(starts[:-1][[name in part for part in parts]], having, shapes, strict=True):
            whole[(slice(start, start + len(column)), *map(slice, shape))] = column.reshape(-1, *shape)
    return joined


def check_lengths(labels: Columns, count: int, name: str) -> None:
    for label, column in labels.items():
        if column.shape[:1] != (count,):
            raise InputError(f"{name}: /labels/{label} is {column.shape}, but there are {count} records")
