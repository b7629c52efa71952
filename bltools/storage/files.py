"""The kinds of file that stages pass on, and how each is written."""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bltools.chance import Draws, digest
from bltools.errors import InputError, within
from bltools.geometry.arrays import centred
from bltools.storage import hdf5
from bltools.storage.columns import Columns, check_lengths, join
from bltools.storage.hdf5 import Bulk, Contents
from bltools.storage.limits import check_label_bytes, check_shape
from bltools.storage.output import Output
from bltools.version import VERSION

Location = str | os.PathLike[str]
"""A path, or `-` for standard input or output."""

MAKERS = {"rirs": "bl rir", "clips": "bl mix", "predictions": "bl infer or bl baseline", "model": "bl train"}


@dataclass(frozen=True)
class Header:
    """What every file says about itself. `name` and `inputs` are for messages and for the overwrite guard."""

    kind: str
    sample_rate: int
    mics: np.ndarray
    history: tuple[dict[str, Any], ...] = ()
    name: str = "the input"
    inputs: tuple[Path, ...] = ()

    def after(self, command: str, kind: str, inputs: Iterable[Path] = (), /, **options: Any) -> "Header":
        """The header of what `command` makes from this."""
        step = {"command": command, "version": VERSION, **options}
        return replace(self, kind=kind, history=(*self.history, step), inputs=(*self.inputs, *inputs))

    def latest(self, option: str) -> Any:
        """What the last command to record this option gave it, or None."""
        steps = [own for step in self.history for own in step.get("parts", [[step]])[0]]
        return next((step[option] for step in reversed(steps) if option in step), None)

    def changes(self, earlier: "Header") -> dict[str, str]:
        """How the commands that make this differ from those that made `earlier`: a sentence for each option."""
        now, then = (json.loads(json.dumps(header.history, default=str)) for header in (self, earlier))
        if (now[:-1], len(now)) != (then[:-1], len(then)) or not np.array_equal(self.mics, earlier.mics):
            return {"input": "its input or array was another"}
        return {
            name: f"its {name} was {was}, and is now {value}"
            if len(f"{was}{value}") < 80
            else f"its {name} was another"
            for name in now[-1] | then[-1]
            if (value := now[-1].get(name)) != (was := then[-1].get(name))
        }

    def expect(self, kind: str) -> None:
        if self.kind != kind:
            raise InputError(f"{self.name} holds {self.kind}, but this needs {kind}, which {MAKERS[kind]} makes")


class Stored:
    header: Header

    def contents(self) -> Contents:
        raise NotImplementedError

    def save(self, output: Location | Output, resumable: bool = False) -> None:
        """Write to an HDF5 file. An existing one is replaced only when the new one is whole."""
        output = Output.at(output)
        output.check(self.header.inputs)
        size, chunks = hdf5.encode(self.contents())
        output.check((), size)
        with output.open(resumable) as stream:
            stream.writelines(chunks)

    def _pack(self, groups: dict[str, Columns], bulk: Bulk | None = None, **attributes: str) -> Contents:
        header = self.header
        history = json.dumps(header.history, default=str)
        datasets = {f"{group}/{name}": data for group, columns in groups.items() for name, data in columns.items()}
        common = {"kind": header.kind, "sample_rate": header.sample_rate, "history": history}
        return Contents(common | attributes, {"mics": header.mics} | datasets, bulk)


@dataclass(frozen=True)
class Records(Stored):
    """Responses (records, sources, mics, samples) or clips (records, mics, samples), made as they are read.

    Where something moves, responses are (records, sources, points, mics, samples).
    """

    header: Header
    labels: Columns
    bulk: Bulk

    def __len__(self) -> int:
        return self.bulk.shape[0]

    @property
    def splits(self) -> np.ndarray:
        return self.labels["split"] if "split" in self.labels else Draws(0, self.labels["id"]).splits()

    def array(self) -> np.ndarray:
        """All the records, in memory."""
        whole = np.empty(self.bulk.shape, np.float32)
        for rows, batch in self.batches():
            whole[rows] = batch
        return whole

    def batches(self, most: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Row numbers and their records, in order, at `most` so many at a time."""
        start = 0
        for batch in self.bulk.batches():
            for first in range(0, len(batch), most or len(batch)):
                part = batch[first : first + (most or len(batch))]
                yield start + first + np.arange(len(part)), part
            start += len(batch)

    def copies(self, count: int, record_shape: tuple[int, ...]) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """For a stage that makes `count` records of this shape from each: its rows, and the source of each.

        Copies have the very same object as their source, which is therefore pickled once.
        """
        step = hdf5.batch_size(record_shape)
        for rows, batch in self.batches():
            sources = [record for record in batch for _ in range(count)]
            for first in range(0, len(sources), step):
                part, start = sources[first : first + step], int(rows[0]) * count + first
                yield slice(start, start + len(part)), part

    def copied_labels(self, count: int) -> Columns:
        """The labels of `count` copies of each record, each with an id of its own."""
        check_shape("the result", (len(self) * count, *self.bulk.shape[1:]))
        check_label_bytes("the result", count * sum(column.nbytes for column in self.labels.values()))
        labels = {name: np.repeat(column, count, axis=0) for name, column in self.labels.items()}
        return labels | {"id": (self.labels["id"][:, None] * count + np.arange(count)).ravel()}

    def contents(self) -> Contents:
        return self._pack({"labels": self.labels}, self.bulk)


@dataclass(frozen=True)
class Rows:
    """Estimates, each (rows, sources) and NaN where there is none, with the labels of their windows."""

    labels: Columns
    estimates: Columns


@dataclass(frozen=True)
class Predictions(Stored):
    """Estimates, made as they are read."""

    header: Header
    method: str
    parts: Callable[[], Iterable[Rows]]
    count: int | None = None  # of rows, if it is known beforehand
    is_live: bool = False

    def rows(self) -> Rows:
        """All the estimates, in memory."""
        parts = list(self.parts())
        if not parts:
            raise InputError(f"{self.header.name} ended before its first window")
        return Rows(join([part.labels for part in parts]), join([part.estimates for part in parts]))

    def in_memory(self) -> "Predictions":
        """Made once, to be read any number of times."""
        rows = self.rows()
        return replace(self, parts=lambda: [rows])

    def contents(self) -> Contents:
        rows = self.rows()
        return self._pack({"labels": rows.labels, "estimates": rows.estimates}, method=self.method)


@dataclass(frozen=True)
class Model(Stored):
    """A network's arguments and weights, its training curves, and the fingerprints of the records that it saw."""

    header: Header
    config: dict[str, Any]
    weights: Columns
    curves: Columns
    seen: np.ndarray
    state: Columns = field(default_factory=dict)  # in a checkpoint, all else that training needs to go on

    def contents(self) -> Contents:
        groups = {"weights": self.weights, "training": self.curves, "seen": {"fingerprint": self.seen}}
        return self._pack(groups | {"state": self.state}, config=json.dumps(self.config))


def from_arrays(audio: ArrayLike, mics: ArrayLike, rate: int, **labels: ArrayLike) -> Records:
    """Clips (records, mics, samples) or responses (records, sources, mics, samples) that are in memory.

    `mics` is (mics, 3) in metres. Each label, such as `azimuth`, has a value or a row for each record.
    """
    audio, positions = np.asarray(audio, np.float32), centred(mics)
    if audio.ndim not in (3, 4) or not audio.size or audio.shape[-2] != len(positions):
        raise InputError(f"audio is {audio.shape}, not (records, [sources,] {len(positions)} mics, samples)")
    within("the sample rate", rate, 1000, 768_000)
    columns = {name: np.asarray(column) for name, column in labels.items()}
    check_lengths(columns, len(audio), "the arrays")
    for name in columns.keys() & {"azimuth", "elevation", "distance"}:
        columns[name] = columns[name].astype(float).reshape(len(audio), -1)
    prints = np.array([digest(zlib.crc32(record.tobytes()), record.sum()) for record in audio], np.uint64)
    own = {"id": np.arange(len(audio)), "split": Draws(0, np.arange(len(audio))).splits(), "fingerprint": prints}
    step = hdf5.batch_size(audio.shape[1:])
    bulk = Bulk(audio.shape, lambda: (audio[start : start + step] for start in range(0, len(audio), step)))
    return Records(Header("clips" if audio.ndim == 3 else "rirs", rate, positions), own | columns, bulk)


def check_finite(records: np.ndarray, name: str, ids: np.ndarray | None = None) -> None:
    """For several records, windows or channels, of the input `name`."""
    if not np.isfinite(records).all():
        row = next(row for row, record in enumerate(records) if not np.isfinite(record).all())
        raise InputError(f"{name}{'' if ids is None else f': record {ids[row]}'} holds NaN or infinite samples")
