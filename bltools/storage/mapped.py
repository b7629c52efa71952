"""Records in any order, from any process."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from bltools.storage.hdf5 import Bulk, Extent, raw_bytes
from bltools.storage.output import check_space, writing

PAGE = 2 << 20
MOST_PAGES = 32
"""Files are let go of once so many of the system's largest pages may be mapped, since those count as a job's memory."""


class Mapped:
    """Memory-mapped, from a temporary copy if they come through a pipe, are compressed, or are not stored yet."""

    def __init__(self, bulk: Bulk) -> None:
        self.shape, self.extents = bulk.shape, bulk.extents
        if not bulk.extents:
            name = f"a copy of the input in the temporary folder, {tempfile.gettempdir()},"
            check_space(name, bulk.nbytes, shutil.disk_usage(tempfile.gettempdir()).free)
            copy = tempfile.NamedTemporaryFile(prefix="bl-")  # noqa: SIM115 - lives with this object
            weakref.finalize(self, copy.close)
            with writing(name[:-1]):
                copy.writelines(map(raw_bytes, bulk.batches()))
                copy.flush()
            self.extents = (Extent(Path(copy.name), 0, bulk.shape[0]),)
        self.starts = np.cumsum([0, *(extent.records for extent in self.extents)])
        self._maps: dict[int, np.ndarray] = {}
        self._pages: set[tuple[int, int]] = set()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_maps": {}, "_pages": set()}

    def __getitem__(self, row: int) -> np.ndarray:
        index = int(self.starts.searchsorted(row, "right")) - 1
        if len(self._pages) > MOST_PAGES:
            self._maps, self._pages = {}, set()
        if (whole := self._maps.get(index)) is None:
            extent = self.extents[index]
            shape = (extent.records, *self.shape[1:])
            whole = self._maps[index] = np.asarray(np.memmap(extent.path, "<f4", "r", extent.offset, shape))
        place, size = int(row - self.starts[index]), whole.strides[0]
        self._pages.update((index, page) for page in range(place * size // PAGE, (place + 1) * size // PAGE + 1))
        return whole[place]
