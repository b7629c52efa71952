"""Clips or recordings in, predictions out: all that `infer` and `baseline` share."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from bltools.errors import InputError, within
from bltools.geometry.arrays import Array
from bltools.localize.estimator import Estimates, Method
from bltools.localize.runner import Piece, Runner
from bltools.localize.truth import window_labels
from bltools.localize.windows import BATCH_VALUES, PIECE_SECONDS, pieces, slide
from bltools.parallel import Mapper
from bltools.stages.cat import cat
from bltools.storage import recordings
from bltools.storage.files import (
    Columns,
    Header,
    Location,
    Predictions,
    Records,
    Rows,
    check_finite,
    holds_hdf5,
    load_records,
)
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

    @cached_property
    def geometry(self) -> Array | None:
        if self.array is None:
            return None
        from bltools.acoustics.array_spec import load_array

        return load_array(self.array)

    def size_and_hop(self, seconds: float, rate: int) -> tuple[int, int]:
        return max(1, round(seconds * rate)), max(1, round((self.hop or seconds) * rate))


def locate(
    audio: Audio, method: Method, reading: Reading, spread: Mapper, own_mics: np.ndarray | None = None
) -> Predictions:
    """`own_mics` is the array to assume for a recording when the user names none."""
    assumed = reading.geometry or (None if own_mics is None else Array(own_mics))
    source = _open(audio, reading, assumed)
    if isinstance(source, Records):
        made = _locate_clips(source, reading.geometry, method, reading, spread)
    elif assumed is None:
        raise InputError(f"{source[0].name} is a recording; give its array, as in --array uma8 or --array mics.csv")
    else:
        made = _locate_recordings(source, assumed, method, reading, spread)
    geometry = (Path(reading.array),) if isinstance(reading.array, str | os.PathLike) else ()
    return replace(made, header=replace(made.header, inputs=made.header.inputs + geometry))


def checked(audio: Audio, reading: Reading) -> Audio:
    """Open what can be opened at once, so that a bad file is refused before a slow import. A pipe is not waited for."""
    array, names = reading.geometry, [audio] if isinstance(audio, str | os.PathLike) else audio
    if isinstance(names, Records | np.ndarray) or reading.raw or not all(map(os.path.isfile, names)):
        return audio
    source = _open(audio, reading, array)
    return source if isinstance(source, Records) else audio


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


def _locate_clips(clips: Records, array: Array | None, method: Method, reading: Reading, spread: Mapper) -> Predictions:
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

    def tasks() -> Iterator[_Task]:
        rate = header.sample_rate
        for rows, batch in clips.batches():
            check_finite(batch[:, channels] if len(channels) < available else batch, header.name, ids[rows[0] :])
            windows = np.lib.stride_tricks.sliding_window_view(batch, size, axis=2)
            for first in range(0, len(rows) * len(starts), step):
                clip, which = np.divmod(np.arange(first, min(first + step, len(rows) * len(starts))), len(starts))
                labels = window_labels(clips.labels, rows[clip], starts[which] / rate, size / rate)
                yield _Task(labels, windows[clip[:, None], channels, starts[which, None]], rate, header.name, channels)

    described = replace(header, mics=array.mics - array.mics.mean(axis=0))
    work, ids = partial(_estimate, {header.sample_rate: runner}, reading.min_confidence or 0), clips.labels["id"]
    return Predictions(described, method.name, lambda: spread(work, tasks()), len(clips) * len(starts))


def _locate_recordings(
    sources: list[Recording], array: Array, method: Method, reading: Reading, spread: Mapper
) -> Predictions:
    maps = [array.channel_map(source.channels, reading.channels, source.name) for source in sources]
    runners = {rate: Runner(method, array.mics, rate) for rate in {source.sample_rate for source in sources}}
    least = method.min_confidence if reading.min_confidence is None else reading.min_confidence
    is_live = any(source.is_live for source in sources)

    lengths = [0] * len(sources)

    def labels(index: int, middles: np.ndarray) -> Columns:
        source, count = sources[index], len(middles)
        return {
            "id": np.full(count, index),
            "record": np.full(count, source.name),
            "time": middles / source.sample_rate,
        }

    def blocks(index: int, size: int) -> Iterator[np.ndarray]:
        lengths[index] = 0
        for block in sources[index].blocks(repeat(size)):
            lengths[index] += block.shape[1]
            yield block[maps[index]]

    def long_tasks() -> Iterator[tuple[int, int, Piece | None]]:
        for index, source in enumerate(sources):
            size = PIECE_SECONDS * source.sample_rate
            plan = runners[source.sample_rate].plan(pieces(blocks(index, size), size), source.name, maps[index])
            yield from ((index, source.sample_rate, piece) for piece in chain(plan, [None]))  # silence gets a row too

    def wholes() -> Iterator[Rows]:
        for (index, rate), own in groupby(spread(partial(_gather, runners), long_tasks()), lambda task: task[:2]):
            estimates = runners[rate].conclude(piece for _, _, piece in own if piece)
            yield _rows(labels(index, np.array([lengths[index] / 2])), estimates, least)

    def tasks(seconds: float) -> Iterator[_Task]:
        for index, (source, channels) in enumerate(zip(sources, maps, strict=True)):
            windows = None
            for windows in slide(source, channels, *reading.size_and_hop(seconds, source.sample_rate)):
                yield _Task(labels(index, windows.middles), windows.audio, source.sample_rate, source.name, channels)
            if windows is None:
                raise InputError(f"{source.name} holds no samples")

    def parts() -> Iterator[Rows]:
        if reading.window == "all":
            return wholes()
        # Working ahead would hold a live result back until later windows have come.
        work = partial(_estimate, runners, least)
        return (map if is_live else spread)(work, tasks(reading.window or RECORDING_WINDOW))

    paths = tuple(path for source in sources for path in source.paths)
    header = Header("clips", sources[0].sample_rate, array.mics, (), sources[0].name, paths)
    return Predictions(header, method.name, parts, is_live=is_live)


@dataclass(frozen=True)
class _Task:
    labels: Columns
    windows: np.ndarray
    rate: int
    name: str
    channels: list[int]


def _estimate(runners: dict[int, Runner], least: float, task: _Task) -> Rows:
    return _rows(task.labels, runners[task.rate].run(task.windows, task.name, task.channels), least)


def _gather(runners: dict[int, Runner], task: tuple[int, int, Piece | None]) -> tuple[int, int, Piece | None]:
    index, rate, piece = task
    return index, rate, piece and runners[rate].gather(piece)


def _rows(labels: Columns, estimates: Estimates, least: float) -> Rows:
    unsure = estimates.confidence < least
    angles = {name: np.where(unsure, np.nan, getattr(estimates, name)) for name in ("azimuth", "elevation")}
    return Rows(labels, angles | {"confidence": estimates.confidence})
