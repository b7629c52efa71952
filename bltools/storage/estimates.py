"""Reading estimates back: from HDF5, or from the JSON lines that a live stream gives."""

import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np

from bltools.errors import InputError
from bltools.storage.files import Header, Location, Predictions, Rows
from bltools.storage.loading import holds_hdf5, load_predictions

LONGEST_LINE = 1 << 16
MOST_SOURCES = 16


def read_estimates(source: Location | Predictions) -> Predictions:
    if isinstance(source, Predictions) or holds_hdf5(source):
        return load_predictions(source)
    name, path = ("standard input", Path("/dev/stdin")) if source == "-" else (str(source), Path(source))

    def parts() -> Iterator[Rows]:
        with cast(io.BufferedReader, sys.stdin.buffer) if source == "-" else path.open("rb") as stream:
            records: dict[Any, int] = {}
            for window in _windows(stream, name):
                record, values = window[0][0], np.full((3, 1, MOST_SOURCES), np.nan)
                values[:, 0, : len(window)] = np.array([line[2:] for line in window], float).T
                labels = {"id": records.setdefault(record, len(records)), "record": str(record), "time": window[0][1]}
                estimates = dict(zip(("azimuth", "elevation", "confidence"), values, strict=True))
                yield Rows({key: np.array([value]) for key, value in labels.items()}, estimates)

    # The text does not say which array it came from.
    header = Header("predictions", 0, np.zeros((0, 3)), (), name, (path,))
    return Predictions(header, "", parts, is_live=source == "-")


def _windows(stream: io.BufferedReader, name: str) -> Iterator[list[tuple[Any, ...]]]:
    """Each as soon as it is whole: when it has as many lines as the fullest before it, or when the next begins."""
    window: list[tuple[Any, ...]] = []
    fullest, given = 0, None
    for number, text in enumerate(iter(lambda: stream.readline(LONGEST_LINE), b""), 1):
        if not text.strip():
            continue
        line = _line(text, f"{name}, line {number}")
        if window and line[:2] != window[0][:2]:
            fullest = max(fullest, len(window))
            yield window
            window = []
        fullest += line[:2] == given and not window  # the window that was given had more lines after all
        window.append(line)
        if len(window) in (fullest, MOST_SOURCES):
            given = line[:2]
            yield window
            window = []
    if window:
        yield window


def _line(text: bytes, where: str) -> tuple[Any, ...]:
    try:
        row = json.loads(text)
        angles = (np.nan if row[key] is None else float(row[key]) for key in ("azimuth", "elevation"))
        line: tuple[Any, ...] = (str(row["record"]), float(row["time"]), *angles, float(row["confidence"]))
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{where} is not an estimate; give HDF5 or --format jsonl from bl infer or bl baseline"
        ) from error
    if not np.isfinite(line[1]) or np.isinf(line[2:4]).any() or not 0 <= line[4] <= 1:
        raise InputError(f"{where}: the time and angles must be finite, and the confidence from 0 to 1")
    return line
