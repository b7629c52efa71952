"""acoular's time data: HDF5 with /time_data, samples by channels, whose attribute sample_freq is the rate."""

from pathlib import Path
from types import TracebackType

import h5py
import numpy as np

from bltools.errors import InputError


def is_time_data(path: Path) -> bool:
    if not h5py.is_hdf5(path):
        return False
    try:
        with h5py.File(path, "r", locking=False) as file:
            return "time_data" in file and "kind" not in file.attrs
    except OSError:
        return False


class TimeData:
    """Reads like a soundfile.SoundFile."""

    def __init__(self, path: Path) -> None:
        self.file, self.position = h5py.File(path, "r", locking=False), 0
        self.data = self.file["time_data"]
        rate = np.ravel(self.data.attrs.get("sample_freq", 0))[0]
        if self.data.ndim != 2 or not 1000 <= rate <= 768_000:
            raise InputError(f"{path}: /time_data must be samples by channels, with the attribute sample_freq in hertz")
        (self.frames, self.channels), self.samplerate = self.data.shape, round(rate)

    def seek(self, frame: int) -> None:
        self.position = frame

    def read(self, frames: int, dtype: str, always_2d: bool) -> np.ndarray:
        block = self.data[self.position : self.position + frames].astype(dtype)
        self.position += len(block)
        return block

    def __enter__(self) -> "TimeData":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.file.close()


def write_time_data(path: Path, audio: np.ndarray, rate: int) -> None:
    with h5py.File(path, "w", locking=False) as file:
        # Chunks with no limit on their number are what PyTables, and so acoular, takes for an extendable array.
        data = file.create_dataset("time_data", data=audio.T, maxshape=(None, len(audio)))
        data.attrs["sample_freq"] = float(rate)
