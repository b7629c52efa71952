"""Several files in, one out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bltools.errors import InputError
from bltools.geometry.arrays import describe
from bltools.storage.columns import Columns, join
from bltools.storage.files import Header, Location, Model, Predictions, Records, Rows
from bltools.storage.hdf5 import Bulk
from bltools.storage.limits import check_shape
from bltools.storage.loading import load


def cat(*sources: Location | Records | Predictions) -> Records | Predictions:
    """The records of files of one kind, array and sample rate, one file after another.

    Ids are kept unless two files share one. Shorter responses are filled up with silence, and missing labels with NaN.
    """
    files: list[Any] = list(map(load, sources))
    if not files or isinstance(files[0], Model):
        raise InputError("name the files to join: responses, clips or predictions")
    if len(files) == 1:
        return files[0]
    header = _joined([file.header for file in files])
    if isinstance(files[0], Predictions):
        if len(methods := {file.method for file in files}) > 1:
            raise InputError(
                f"these are estimates of {' and '.join(sorted(methods))}; give them to bl score side by side"
            )
        parts = [file.rows() for file in files]
        rows = Rows(_labels([part.labels for part in parts]), join([part.estimates for part in parts]))
        return Predictions(header, files[0].method, lambda: [rows], len(rows.labels["id"]))

    check_shape("the result", (sum(map(len, files)), *files[0].bulk.shape[1:]))
    first, longest = files[0], max(file.bulk.shape[-1] for file in files)
    for file in files:
        is_fixed = slice(1, -1 if header.kind == "rirs" else None)
        if file.bulk.shape[is_fixed] != first.bulk.shape[is_fixed] or _sources(file) != _sources(first):
            shapes = [f"{one.header.name} has records of {one.bulk.shape[1:]}" for one in (file, first)]
            what = "sources and interferers" if header.kind == "rirs" else "lengths"
            raise InputError(f"{', but '.join(shapes)}; their {what} must agree")

    def batches() -> Iterator[np.ndarray]:
        for batch in (batch for file in files for batch in file.bulk.batches()):
            missing = longest - batch.shape[-1]
            yield np.pad(batch, [(0, 0)] * (batch.ndim - 1) + [(0, missing)]) if missing else batch

    labels = _labels([file.labels for file in files])
    is_stored = all(file.bulk.extents and file.bulk.shape[-1] == longest for file in files)
    extents = tuple(extent for file in files for extent in file.bulk.extents if is_stored)
    return Records(header, labels, Bulk((len(labels["id"]), *first.bulk.shape[1:-1], longest), batches, extents))


def run_of(header: Header) -> tuple[Any, ...]:
    """A file's history as if it were not a shard, which is the same for all shards of one run."""
    return tuple(step | {"shard": [1, 1]} if "shard" in step else step for step in header.history)


def shard_of(header: Header) -> tuple[int, int]:
    index, count = next((step["shard"] for step in header.history if "shard" in step), (1, 1))
    return index, count


def _sources(records: Records) -> tuple[int, ...]:
    return (
        records.labels.get("interferer_position", np.zeros((0, 0))).shape[1:2] if records.header.kind == "rirs" else ()
    )


def _joined(headers: list[Header]) -> Header:
    first = headers[0]
    for header in headers:
        header.expect(first.kind)
        if header.sample_rate != first.sample_rate:
            raise InputError(f"{header.name} is at {header.sample_rate} Hz, but {first.name} at {first.sample_rate} Hz")
        if header.mics.shape != first.mics.shape or not np.allclose(header.mics, first.mics, atol=1e-5):
            both = " and ".join(f"{one.name} ({describe(one.mics)})" for one in (header, first))
            raise InputError(f"{both} have different arrays")
    whole = replace(first, inputs=tuple(path for header in headers for path in header.inputs))
    every = [(index + 1, len(headers)) for index in range(len(headers))]
    if list(map(shard_of, headers)) == every and all(run_of(header) == run_of(first) for header in headers):
        return replace(whole, history=run_of(first))
    return replace(whole, history=()).after("cat", first.kind, parts=[header.history for header in headers])


def _labels(parts: list[Columns]) -> Columns:
    ids = [np.unique(part["id"], return_inverse=True) for part in parts]
    labels, counts = join(parts), [len(distinct) for distinct, _ in ids]
    if len(np.unique(labels["id"])) < sum(counts):
        starts = np.cumsum([0, *counts])
        labels["id"] = np.concatenate([start + own for start, (_, own) in zip(starts, ids, strict=False)])
    for name, usual in (("snr", np.inf), ("split", "train")):
        if name in labels:  # what a stage assumes of a file without them
            labels[name][np.repeat([name not in part for part in parts], [len(part["id"]) for part in parts])] = usual
    return labels
