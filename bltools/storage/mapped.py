"""Records in any order, from any process."""

import shutil
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bltools.storage.hdf5 import Bulk, Extent, raw_bytes
from bltools.storage.output import check_space, writing

OPEN_FILES = 64


class Mapped:
    """Memory-mapped, from a temporary copy if they come through a pipe, are compressed, or are not stored yet."""

    def __init__(self, bulk: Bulk) -> None:
        self.shape, self.extents = bulk.shape, bulk.extents
        if not bulk.extents:
            name = f"a copy of the input in the temporary folder, {tempfile.gettempdir()},"
            check_space(name, bulk.nbytes, shutil.disk_usage(tempfile.gettempdir()).free)
            self._copy = tempfile.NamedTemporaryFile(prefix="bl-")  # noqa: SIM115 - lives with this object
            with writing(name[:-1]):
                self._copy.writelines(map(raw_bytes, bulk.batches()))
                self._copy.flush()
            self.extents = (Extent(Path(self._copy.name), 0, bulk.shape[0]),)
        self.starts = np.cumsum([0, *(extent.records for extent in self.extents)])
        self._maps = lru_cache(OPEN_FILES)(self._map)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mapped, (Bulk(self.shape, tuple, self.extents),)  # type: ignore[arg-type]

    def __getitem__(self, row: int) -> np.ndarray:
        index = int(self.starts.searchsorted(row, "right")) - 1
        return self._maps(index)[row - self.starts[index]]

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A copy, which leaves no pages mapped."""
        self._maps.cache_clear()
        return np.stack([self[row] for row in rows.tolist()])

    def _map(self, index: int) -> np.ndarray:
        extent = self.extents[index]
        return np.asarray(np.memmap(extent.path, "<f4", "r", extent.offset, (extent.records, *self.shape[1:])))
