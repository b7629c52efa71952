"""Clips or recordings in, predictions out: all that `infer` and `baseline` share."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, repeat
from pathlib import Path

import numpy as np

from bltools.errors import InputError, within
from bltools.geometry.arrays import Array
from bltools.localize.estimator import Estimates, Method
from bltools.localize.runner import Piece, Runner
from bltools.localize.truth import window_labels
from bltools.localize.windows import BATCH_VALUES, PIECE_SECONDS, pieces, slide
from bltools.parallel import Mapper
from bltools.stages.reading import Audio, Reading, open_input
from bltools.storage.columns import Columns
from bltools.storage.files import Header, Predictions, Records, Rows, check_finite
from bltools.storage.limits import check_label_bytes
from bltools.storage.recordings import Recording

RECORDING_WINDOW = 0.25


def locate(
    audio: Audio, method: Method, reading: Reading, spread: Mapper, own_mics: np.ndarray | None = None
) -> Predictions:
    """`own_mics` is the array to assume for a recording when the user names none."""
    assumed = reading.geometry or (None if own_mics is None else Array(own_mics))
    source = open_input(audio, reading, assumed)
    if isinstance(source, Records):
        made = _locate_clips(source, reading.geometry, method, reading, spread)
    elif assumed is None:
        raise InputError(f"{source[0].name} is a recording; give its array, as in --array uma8 or --array mics.csv")
    else:
        made = _locate_recordings(source, assumed, method, reading, spread)
    geometry = (Path(reading.array),) if isinstance(reading.array, str | os.PathLike) else ()
    return replace(made, header=replace(made.header, inputs=made.header.inputs + geometry))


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
    one = window_labels(clips.labels, np.zeros(1, int), starts[:1], size / header.sample_rate)
    check_label_bytes("these windows", len(clips) * len(starts) * sum(column.nbytes for column in one.values()))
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
