"""Clips or recordings in, predictions out: all that `infer` and `baseline` share."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from bltools.errors import InputError, within
from bltools.geometry.arrays import Array
from bltools.localize.estimator import Estimates, Method
from bltools.localize.runner import Runner
from bltools.localize.truth import window_labels
from bltools.localize.windows import BATCH_VALUES, PIECE_SECONDS, Windows, pieces, slide
from bltools.parallel import ordered_map
from bltools.stages.cat import cat
from bltools.storage import recordings
from bltools.storage.files import Columns, Header, Location, Predictions, Records, Rows, holds_hdf5, load_records
from bltools.storage.recordings import Recording

Audio = Location | Sequence[Location] | Records | np.ndarray
RECORDING_WINDOW = 0.25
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

    def size_and_hop(self, seconds: float, rate: int) -> tuple[int, int]:
        return max(1, round(seconds * rate)), max(1, round((self.hop or seconds) * rate))


def locate(
    audio: Audio, method: Method, reading: Reading, threads: int | None, own_mics: np.ndarray | None = None
) -> Predictions:
    """`own_mics` is the array to assume for a recording when the user names none."""
    array = None
    if reading.array is not None:
        from bltools.acoustics.array_spec import load_array

        array = load_array(reading.array)
    assumed = array or (None if own_mics is None else Array(own_mics))
    source = _open(audio, reading, assumed)
    if isinstance(source, Records):
        made = _locate_clips(source, array, method, reading, threads)
    elif assumed is None:
        raise InputError(f"{source[0].name} is a recording; give its array, as in --array uma8 or --array mics.csv")
    else:
        made = _locate_recordings(source, assumed, method, reading, threads)
    geometry = (Path(reading.array),) if isinstance(reading.array, str | os.PathLike) else ()
    return replace(made, header=replace(made.header, inputs=made.header.inputs + geometry))


def options_of(reading: Reading) -> dict[str, Any]:
    """Those that were given, for a file's history."""
    return {name: value for name, value in asdict(reading).items() if value is not None}


def _open(audio: Audio, reading: Reading, array: Array | None) -> Records | list[Recording]:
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


def _locate_clips(
    clips: Records, array: Array | None, method: Method, reading: Reading, threads: int | None
) -> Predictions:
    header, (_, available, samples) = clips.header, clips.bulk.shape
    if array is None:
        for channel in reading.channels or ():
            within("a channel in --channels", channel, 0, available - 1)
        array = Array(header.mics[list(reading.channels or range(available))])
    channels = array.channel_map(available, reading.channels, header.name)
    size, hop = samples, samples
    if reading.window is not None and reading.window != "all":
        size, hop = reading.size_and_hop(reading.window, header.sample_rate)
        size = min(size, samples)
    elif reading.hop:
        raise InputError("--hop needs a --window")
    starts = np.arange(0, samples - size + 1, hop)
    runner = Runner(method, array.mics, header.sample_rate)
    runner.estimator(size)
    step = max(1, BATCH_VALUES // (len(channels) * size))

    def tasks() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, batch in clips.batches():
            windows = np.lib.stride_tricks.sliding_window_view(batch, size, axis=2)
            for first in range(0, len(rows) * len(starts), step):
                clip, which = np.divmod(np.arange(first, min(first + step, len(rows) * len(starts))), len(starts))
                yield rows[clip], starts[which], windows[clip[:, None], channels, starts[which, None]]

    def work(task: tuple[np.ndarray, np.ndarray, np.ndarray]) -> Rows:
        rows, firsts, windows = task
        labels = window_labels(clips.labels, rows, firsts / header.sample_rate, size / header.sample_rate)
        return _rows(labels, _run(runner, windows, header.name, channels), reading.min_confidence or 0)

    described = replace(header, mics=array.mics - array.mics.mean(axis=0))
    return Predictions(described, method.name, lambda: ordered_map(work, tasks(), threads), len(clips) * len(starts))


def _locate_recordings(
    sources: list[Recording], array: Array, method: Method, reading: Reading, threads: int | None
) -> Predictions:
    maps = [array.channel_map(source.channels, reading.channels, source.name) for source in sources]
    runners = {rate: Runner(method, array.mics, rate) for rate in {source.sample_rate for source in sources}}
    least = method.min_confidence if reading.min_confidence is None else reading.min_confidence
    is_live = any(source.is_live for source in sources)

    def rows(index: int, middles: np.ndarray, estimates: Estimates) -> Rows:
        source, count = sources[index], len(middles)
        labels = {"id": np.full(count, index), "record": np.full(count, source.name)}
        return _rows(labels | {"time": middles / source.sample_rate}, estimates, least)

    def whole(index: int) -> Rows:
        source, length = sources[index], 0
        size = PIECE_SECONDS * source.sample_rate

        def blocks() -> Iterator[np.ndarray]:
            nonlocal length
            for block in source.blocks(repeat(size)):
                length += block.shape[1]
                yield block[maps[index]]

        estimates = runners[source.sample_rate].run_pieces(pieces(blocks(), size), source.name, maps[index])
        return rows(index, np.array([length / 2]), estimates)

    def tasks(seconds: float) -> Iterator[tuple[int, Windows]]:
        for index, source in enumerate(sources):
            windows = None
            for windows in slide(source, maps[index], *reading.size_and_hop(seconds, source.sample_rate)):
                yield index, windows
            if windows is None:
                raise InputError(f"{source.name} holds no samples")

    def work(task: tuple[int, Windows]) -> Rows:
        index, windows = task
        source = sources[index]
        return rows(index, windows.middles, _run(runners[source.sample_rate], windows.audio, source.name, maps[index]))

    def parts() -> Iterator[Rows]:
        if reading.window == "all":
            return ordered_map(whole, range(len(sources)), threads)
        # Threads work ahead, which would hold a live result back until later windows have come.
        return ordered_map(work, tasks(reading.window or RECORDING_WINDOW), 1 if is_live else threads)

    paths = tuple(path for source in sources for path in source.paths)
    header = Header("clips", sources[0].sample_rate, array.mics, (), sources[0].name, paths)
    return Predictions(header, method.name, parts, is_live=is_live)


def _run(runner: Runner, windows: np.ndarray, name: str, channels: list[int]) -> Estimates:
    count = round(windows.shape[2] / (PIECE_SECONDS * runner.sample_rate))
    if count < 2:
        return runner.run(windows, name, channels)
    each = [asdict(runner.run_pieces(np.array_split(window, count, axis=1), name, channels)) for window in windows]
    return Estimates(**{key: np.concatenate([one[key] for one in each]) for key in each[0]})


def _rows(labels: Columns, estimates: Estimates, least: float) -> Rows:
    unsure = estimates.confidence < least
    angles = {name: np.where(unsure, np.nan, getattr(estimates, name)) for name in ("azimuth", "elevation")}
    return Rows(labels, angles | {"confidence": estimates.confidence})
