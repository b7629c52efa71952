"""Grouping errors by the values of labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bltools.errors import InputError, unknown
from bltools.storage.columns import Columns

MOST_VALUES = 72
"""A label of real numbers with more values than this was drawn from a range, and is put into bins."""


def column(labels: Columns, name: str, sources: int) -> np.ndarray:
    """A label as (rows, sources)."""
    if name not in labels:
        raise unknown("label", name, sorted(labels))
    values = labels[name]
    if values.ndim == 2 and values.shape[1] == 3 and name.endswith(("_size", "_position", "_facing")):
        values = np.array([" × ".join(f"{part:g}" for part in row) for row in values])
    values = values.reshape(len(values), -1)
    if values.shape[1] not in (1, sources):
        raise InputError(f"--by {name}: that label has {values.shape[1]} values for each record; choose another")
    return np.broadcast_to(values.round(6) if values.dtype.kind == "f" else values, (len(values), sources))


def bin_width(values: np.ndarray) -> float | None:
    """A round width that gives about ten bins, or None if the values are few enough to stand for themselves."""
    if values.dtype.kind != "f":
        return None
    finite = values[np.isfinite(values)]
    distinct = np.unique(finite)
    if len(distinct) <= 12 or (len(distinct) <= MOST_VALUES and len(finite) >= 2 * len(distinct)):
        return None
    rough = np.ptp(distinct) / 12
    scale = 10 ** np.floor(np.log10(rough))
    return float(scale * next(step for step in (1, 2, 3, 5, 10) if step * scale >= rough))


def groups(
    columns: Sequence[np.ndarray], widths: Sequence[float | None], count: int
) -> Iterator[tuple[list[Any], np.ndarray]]:
    """Each combination of values, in order, and its members. A bin is named `low:high`."""
    keys, names = np.zeros(count, np.int64), []
    for values, width in zip(columns, widths, strict=True):
        distinct, codes = np.unique(np.floor(values / width + 1e-9) * width if width else values, return_inverse=True)
        keys = np.unique(keys * len(distinct) + codes, return_inverse=True)[1]
        shown = [f"{v:g}:{v + width:g}" if width and np.isfinite(v) else v for v in distinct.tolist()]
        names.append((shown, codes))
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield [shown[codes[members[0]]] for shown, codes in names], members
