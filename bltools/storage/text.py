"""Rows of results as CSV, JSON and JSON lines."""

import csv
import io
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bltools.storage.files import Rows

ESTIMATE_COLUMNS = ("record", "time", "source", "azimuth", "elevation", "confidence")


def estimate_rows(rows: Rows) -> Iterator[dict[str, Any]]:
    """One for each window and source, or for each track and each window with none. What was not estimated is None."""
    records, times = (rows.labels.get("record", rows.labels["id"]).tolist(), rows.labels["time"].round(4).tolist())
    estimates = rows.estimates
    values = np.stack([estimates["azimuth"].round(1) % 360, estimates["elevation"].round(1) + 0.0], axis=2)
    values = np.dstack([values, estimates["confidence"].astype(float).round(3)])
    numbers = estimates.get("track", np.broadcast_to(np.arange(values.shape[1]), values.shape[:2])).tolist()
    for record, time, sources, own in zip(records, times, values.tolist(), numbers, strict=True):
        for source, found in [pair for pair in zip(own, sources, strict=True) if pair[0] >= 0] or [(None, sources[0])]:
            cells = (record, time, source, *(None if math.isnan(value) else value for value in found))
            yield dict(zip(ESTIMATE_COLUMNS, cells, strict=True))


def to_csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON: infinity is the text "inf", and NaN is null."""
    return json.dumps(_finite(value), indent=indent, default=str) + "\n"


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell != "-" and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return "'" + cell if is_formula else cell


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
