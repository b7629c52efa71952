"""Writing records so that a run which is stopped can go on."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bltools.errors import InputError
from bltools.storage import hdf5
from bltools.storage.files import Records
from bltools.storage.loading import unpack
from bltools.storage.output import Output

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unfinished:
    """A file with all its labels, and the first so many of its records."""

    path: Path
    records: Records
    done: int

    def finish(self, target: Output, rest: Iterable[np.ndarray]) -> None:
        bulk = self.records.bulk
        written = bulk.nbytes // len(self.records) * self.done
        target.check(self.records.header.inputs, bulk.nbytes - written)
        with target.open(resumable=True, begun=self.path) as stream, _left_behind(target):
            stream.seek(bulk.extents[0].offset + written)
            stream.writelines(map(hdf5.raw_bytes, rest))


def begin(target: Output, records: Records) -> None:
    with _left_behind(target):
        records.save(target, resumable=True)


def unfinished(target: Output) -> Unfinished | None:
    """The newest. One that was stopped among its labels is of no use."""
    for path in target.leftovers():
        with suppress(InputError, FileNotFoundError), path.open("rb") as stream:
            records = unpack(hdf5.read_stream(stream, str(path), path), str(path), path)
            if isinstance(records, Records) and records.bulk.extents:
                size = path.stat().st_size - records.bulk.extents[0].offset
                return Unfinished(path, records, max(0, size) * len(records) // records.bulk.nbytes)
    return None


@contextmanager
def _left_behind(target: Output) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for path in target.leftovers()[:1]:
            log.warning("stopped early; --resume goes on from %s", path.name)
        raise
