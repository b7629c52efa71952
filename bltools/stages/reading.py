"""What `infer` and `baseline` take as input, and the options that say how to read it."""

import io
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from bltools.errors import InputError, within
from bltools.geometry.arrays import Array
from bltools.stages.cat import cat
from bltools.storage import recordings
from bltools.storage.files import Location, Records
from bltools.storage.loading import holds_hdf5, load_records
from bltools.storage.recordings import Recording

Audio = Location | Sequence[Location] | Records | np.ndarray
MAX_WINDOW = 600


@dataclass(frozen=True)
class Reading:
    """How to read the input and cut it into windows. The docstring of `baseline` explains each."""

    array: Location | np.ndarray | None = None
    channels: Sequence[int] | None = None
    window: float | Literal["all"] | None = None
    hop: float | None = None
    min_confidence: float | None = None
    raw: str | None = None
    rate: int | None = None
    raw_channels: int | None = None

    def __post_init__(self) -> None:
        if self.window is not None and self.window != "all":
            within("--window", float(self.window), 0.001, MAX_WINDOW, " seconds, or all")
        if self.hop is not None:
            within("--hop", self.hop, 0.001, MAX_WINDOW, " seconds")
        if self.min_confidence is not None:
            within("--min-confidence", self.min_confidence, 0, 1)

    @cached_property
    def geometry(self) -> Array | None:
        if self.array is None:
            return None
        from bltools.acoustics.array_spec import load_array

        return load_array(self.array)

    def size_and_hop(self, seconds: float, rate: int) -> tuple[int, int]:
        return max(1, round(seconds * rate)), max(1, round((self.hop or seconds) * rate))


def checked(audio: Audio, reading: Reading) -> Audio:
    """Open what can be opened at once, so that a bad file is refused before a slow import. A pipe is not waited for."""
    array, names = reading.geometry, [audio] if isinstance(audio, str | os.PathLike) else audio
    if isinstance(names, Records | np.ndarray) or reading.raw or not all(map(os.path.isfile, names)):
        return audio
    source = open_input(audio, reading, array)
    return source if isinstance(source, Records) else audio


def options_of(reading: Reading) -> dict[str, Any]:
    """Those that were given, for a file's history."""
    return {name: value for name, value in asdict(reading).items() if value is not None}


def open_input(audio: Audio, reading: Reading, array: Array | None) -> Records | list[Recording]:
    if isinstance(audio, Records):
        return load_records(audio, "clips")
    if (isinstance(audio, np.ndarray) or reading.raw) and not reading.rate:
        raise InputError("samples without a header need their sample rate, as in --rate 16000")
    if isinstance(audio, np.ndarray):
        return [recordings.from_array(audio, reading.rate or 0)]
    names = [audio] if isinstance(audio, str | os.PathLike) else list(audio)
    if reading.raw:
        channels = reading.raw_channels or (array.device_channels or len(array.mics) if array else 1)
        streams = [sys.stdin.buffer if name == "-" else Path(name).open("rb") for name in names]  # noqa: SIM115
        layout = (reading.raw, reading.rate or 0, channels)
        return [recordings.from_raw(stream, str(name), *layout) for stream, name in zip(streams, names, strict=True)]
    if reading.rate:
        raise InputError("--rate is for raw samples; remove it, or give --raw")
    if any(map(holds_hdf5, names)):
        if not all(map(holds_hdf5, names)):
            raise InputError("give either files of clips or recordings, not both")
        return cast(Records, cat(*(load_records(name, "clips") for name in names)))
    if names == ["-"]:
        return [recordings.from_stream(cast(io.BufferedReader, sys.stdin.buffer), "-")]
    return recordings.from_paths([Path(name) for name in names])
