"""HDF5 that streams: all metadata comes first, and the one big dataset last, as raw records.

The bytes are the same in a pipe and on disk, and either way they are a file that any HDF5 library opens.
"""

import io
import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from bltools.errors import InputError
from bltools.storage.limits import check_label_bytes, check_shape
from bltools.storage.output import writing

SIGNATURE = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5", ".hdf")
FORMAT_VERSION = 1
BULK_NAMES = {"rirs": "rir", "clips": "audio"}
BATCH_BYTES = 3 << 20


@dataclass(frozen=True)
class Extent:
    """So many raw records, one after another in a file."""

    path: Path
    offset: int
    records: int


@dataclass(frozen=True)
class Bulk:
    """A float32 array that comes in batches along its first axis. No one changes a batch that it is given."""

    shape: tuple[int, ...]
    batches: Callable[[], Iterator[np.ndarray]]
    extents: tuple[Extent, ...] = ()  # where all of it lies on disk, if it does

    @property
    def nbytes(self) -> int:
        return 4 * math.prod(self.shape)


@dataclass(frozen=True)
class Contents:
    attributes: dict[str, Any]
    datasets: dict[str, np.ndarray] = field(default_factory=dict)
    bulk: Bulk | None = None

    def group(self, name: str) -> dict[str, np.ndarray]:
        prefix = name + "/"
        return {key.removeprefix(prefix): data for key, data in self.datasets.items() if key.startswith(prefix)}


def batch_size(record_shape: tuple[int, ...]) -> int:
    return max(1, BATCH_BYTES // (4 * math.prod(record_shape)))


def encode(contents: Contents) -> tuple[int, Iterator[memoryview]]:
    """The size of the file, and its bytes."""
    head, bulk = _Head(), contents.bulk
    with h5py.File(head, "w") as file:
        file.attrs.update({"format_version": FORMAT_VERSION, **contents.attributes})
        for name, data in sorted(contents.datasets.items()):
            file[name] = _encoded(data) if data.dtype.kind == "U" else data
        if bulk is not None:
            dataset = file.create_dataset(BULK_NAMES[file.attrs["kind"]], bulk.shape, "<f4", fill_time="never")
            file.flush()
            head.discarding = True
            dataset[(-1,) * len(bulk.shape)] = 0  # makes HDF5 choose the dataset's place
            offset = dataset.id.get_offset()
            del dataset  # closing it flushes that element
            head.discarding = False
    start = head.getbuffer()
    if bulk is not None:
        assert len(start) <= offset, "HDF5 put metadata after the big dataset"

    def chunks() -> Iterator[memoryview]:
        yield start
        if bulk is not None:
            yield memoryview(bytes(offset - len(start)))
            yield from map(raw_bytes, bulk.batches())

    return offset + bulk.nbytes if bulk else len(start), chunks()


def raw_bytes(batch: np.ndarray) -> memoryview:
    return np.ascontiguousarray(batch, "<f4").data.cast("B")


def _encoded(text: np.ndarray) -> np.ndarray:
    """numpy's codecs take each string through Python. ASCII needs only a cast of its code points."""
    width = int(np.strings.str_len(text).max(initial=1))
    points = np.ascontiguousarray(text, f"U{width}").view(np.uint32)
    is_ascii = points.max(initial=0) < 128
    data = (
        points.astype(np.uint8).view(f"S{width}") if is_ascii else np.strings.encode(text, "utf-8", "backslashreplace")
    )
    return data.view(h5py.string_dtype("utf-8", data.itemsize)).reshape(text.shape)


def _decoded(data: np.ndarray) -> np.ndarray:
    points = np.ascontiguousarray(data).view(np.uint8)
    if points.max(initial=0) < 128:
        return points.astype(np.uint32).view(f"U{data.itemsize}").reshape(data.shape)
    return np.strings.decode(data, "utf-8", "replace")


class _Head(io.BytesIO):
    """Collects the metadata of a file that claims to be far longer."""

    discarding = False

    def write(self, data: Any) -> int:
        return len(data) if self.discarding else super().write(data)

    def truncate(self, size: int | None = None) -> int:
        return size or 0


def is_hdf5(path: Path) -> bool:
    """By its name, or else by its content. A named pipe cannot be looked into, and is taken for HDF5."""
    return path.suffix.lower() in SUFFIXES or path.is_fifo() or (path.is_file() and h5py.is_hdf5(path))


def read_file(path: Path) -> Contents:
    stream = path.open("rb")
    if not path.is_file():
        return read_stream(stream, str(path))
    with stream:
        if not h5py.is_hdf5(path):
            raise _foreign(str(path), stream.read(1))
    return _read(lambda: h5py.File(path, "r", locking=False), str(path), lambda offset: _open_at(path, offset), path)


def read_stream(stream: BinaryIO, name: str, path: Path | None = None) -> Contents:
    """Read the metadata now. The big dataset can be read once, as it arrives, and need not be all there yet."""
    spool = _Spool(stream)
    start = spool.read(len(SIGNATURE))
    if start != SIGNATURE:
        raise _foreign(name, start)
    return _read(lambda: h5py.File(spool, "r"), name, spool.rest_from, path)


def _foreign(name: str, start: bytes) -> InputError:
    if not start:
        return InputError(f"{name} is empty; did the command that writes it fail?")
    return InputError(f"{name} is not an HDF5 file; give the output of another bl command")


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is cut short or damaged; run the command that writes it again")


def _read(opened: Callable[[], h5py.File], name: str, raw: Callable[[int], BinaryIO], path: Path | None) -> Contents:
    try:
        with opened() as file:
            attributes = {key: v.decode() if isinstance(v, bytes) else v for key, v in file.attrs.items()}
            _check_version(attributes, name)
            bulk_name = BULK_NAMES.get(attributes["kind"])
            if bulk_name is None:
                return Contents(attributes, _small_datasets(file, None, name))
            dataset = file.get(bulk_name)
            if not isinstance(dataset, h5py.Dataset) or dataset.ndim < 3 or dataset.dtype.kind not in "fiu":
                raise InputError(f"{name} has no /{bulk_name} of records, mics and samples, which its kind needs")
            shape, offset = dataset.shape, dataset.id.get_offset() if dataset.dtype == "<f4" else None
            check_shape(name, shape)
            datasets = _small_datasets(file, bulk_name, name)
    except (OSError, KeyError, RuntimeError) as error:
        raise _damaged(name) from error

    def batches() -> Iterator[np.ndarray]:
        step = batch_size(shape[1:])
        try:
            if offset is None:
                with opened() as file:
                    for start in range(0, shape[0], step):
                        yield file[bulk_name].astype("f4")[start : start + step]
                return
            with raw(offset) as stream:
                for start in range(0, shape[0], step):
                    batch = np.empty((min(step, shape[0] - start), *shape[1:]), "<f4")
                    if stream.readinto(batch.data.cast("B")) < batch.nbytes:  # type: ignore[attr-defined]
                        raise _damaged(name)
                    yield batch
        except OSError as error:
            raise _damaged(name) from error

    extents = (Extent(path.absolute(), offset, shape[0]),) if path and offset else ()
    return Contents(attributes, datasets, Bulk(shape, batches, extents))


def _small_datasets(file: h5py.File, bulk_name: str | None, name: str) -> dict[str, np.ndarray]:
    items: dict[str, Any] = {}
    file.visititems(items.__setitem__)
    found = {key: item for key, item in items.items() if isinstance(item, h5py.Dataset) and key != bulk_name}
    check_label_bytes(name, sum(item.nbytes for item in found.values()))
    # No compression gains so much: the data were never written, and would be read as zeros.
    if any(item.nbytes > 10_000 * item.id.get_storage_size() + (1 << 20) for item in found.values()):
        raise _damaged(name)
    datasets = {key: np.asarray(item[()]) for key, item in found.items()}
    for key in (key for key, item in found.items() if h5py.check_string_dtype(item.dtype)):
        datasets[key] = _decoded(datasets[key].astype("S"))
    return datasets


def _check_version(attributes: dict[str, Any], name: str) -> None:
    if "kind" not in attributes:
        raise InputError(f"{name} is HDF5 from another program: it has no 'kind' attribute")
    version = int(attributes.get("format_version", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise InputError(f"{name} has format version {version}, newer than {FORMAT_VERSION}; upgrade bltools")


def _open_at(path: Path, offset: int) -> BinaryIO:
    stream = path.open("rb")
    stream.seek(offset)
    return stream


class _Spool(io.RawIOBase):
    """A pipe that HDF5 can seek in: it keeps what has been read, and claims to be endless."""

    def __init__(self, pipe: BinaryIO) -> None:
        self.pipe = pipe
        self.kept = tempfile.SpooledTemporaryFile(64 << 20)  # noqa: SIM115 - lives as long as this object
        self.position = 0
        self.keeping = True

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, 1 << 62)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        end = self.position + len(view)
        while self.keeping and (missing := end - self.kept.seek(0, io.SEEK_END)) > 0:
            data = self.pipe.read(min(missing, 1 << 20))
            if not data:
                if self.position:  # HDF5 would take what is missing for zeros
                    raise OSError("the stream ended early")
                break
            with writing(f"to the temporary folder, {tempfile.gettempdir()}"):
                self.kept.write(data)
        self.kept.seek(self.position)
        count = self.kept.readinto(view) or (0 if self.keeping else self.pipe.readinto(view))  # type: ignore[attr-defined]
        self.position += count
        return count

    def rest_from(self, offset: int) -> BinaryIO:
        """The stream from `offset` on, no longer kept."""
        if not self.keeping:
            raise InputError("a pipe can be read only once; save it to a file first")
        self.seek(offset - 1)
        self.read(1)
        self.keeping = False
        return io.BufferedReader(self)
