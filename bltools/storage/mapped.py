"""Records in any order, from any process."""

import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bltools.storage.files import Records


class Mapped:
    """Memory-mapped, from a temporary copy if they come through a pipe, are compressed, or are not stored yet."""

    def __init__(self, records: Records) -> None:
        self.shape = records.bulk.shape
        self._copy: Any = None
        if records.bulk.location:
            self.path, self.offset = records.bulk.location[0].absolute(), records.bulk.location[1]
        else:
            self._copy = tempfile.NamedTemporaryFile(prefix="bl-")  # noqa: SIM115 - lives with this object
            for _, batch in records.batches():
                self._copy.write(np.ascontiguousarray(batch, "<f4").data)
            self._copy.flush()
            self.path, self.offset = Path(self._copy.name), 0

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key not in ("_copy", "array")}

    @cached_property
    def array(self) -> np.ndarray:
        return np.asarray(np.memmap(self.path, "<f4", "r", self.offset, self.shape))
