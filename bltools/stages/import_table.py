"""Real recordings or measured responses, and a table of their directions, in; clips or rirs out."""

import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np

from bltools.acoustics.array_spec import load_array
from bltools.chance import SPLITS, digest
from bltools.errors import InputError, choice, within
from bltools.localize.windows import slide
from bltools.signals.activity import above_pauses
from bltools.signals.speakers import assign_splits
from bltools.storage import recordings
from bltools.storage.audio import audio_files, resample
from bltools.storage.columns import Columns, take
from bltools.storage.files import Header, Location, Records, check_finite
from bltools.storage.hdf5 import Bulk
from bltools.storage.recordings import Recording
from bltools.storage.tables import UNITS, Table, number, read_truth

log = logging.getLogger(__name__)

LONGEST_RESPONSE = 30
OWN_LABELS = ("id", "fingerprint", "seen", "time", "record", "samples", "count", "level", "turns", "path_time")


@dataclass(frozen=True)
class _Stretch:
    """Part of a recording, and the rows of the table that give its sources."""

    recording: Recording
    channels: list[int]
    start: float
    end: float
    rows: list[int]


def from_table(
    paths: list[Path],
    truth: Location | None,
    array: Location | np.ndarray | None,
    channels: Sequence[int] | None,
    kind: str,
    duration: float,
    rate: int | None,
) -> Records:
    if truth is None and len(paths) == 1:
        truth = (
            paths[0] / "truth.csv" if paths[0].is_dir() else paths.pop() if paths[0].suffix.lower() == ".csv" else None
        )
    if truth is None or not Path(truth).exists():
        raise InputError(f"{truth or 'the truth table'} is missing; give --truth, with the columns file and azimuth")
    table = read_truth(Path(truth))
    if array is None:
        array = table.path.with_name("mics.csv")
        if not array.exists():
            raise InputError("say which array made the recordings, as in --array uma8 or --array mics.csv")
    geometry = load_array(array)

    stretches = []
    for (path, start, end), rows in _grouped(table, paths).items():
        found = recordings.from_paths([path])
        if len(found) > 1:
            raise InputError(f"{path} holds several recordings; name each in {table.path}")
        mapped = geometry.channel_map(found[0].channels, channels, found[0].name)
        stretches.append(_Stretch(found[0], mapped, start, end, rows))
    rate = rate or stretches[0].recording.sample_rate

    def pieces(stretch: _Stretch) -> Iterator[tuple[float, np.ndarray]]:
        return _clips(stretch, duration) if kind == "clips" else _response(stretch)

    # Labels go first in the file, so the audio is read twice: once here, to find the pauses.
    kept, prints, longest, pauses = [], [], 0.0, 0
    for stretch in stretches:
        times, powers = [], []
        for time, audio in pieces(stretch):
            check_finite(audio, stretch.recording.name)
            times.append(time)
            powers.append(audio.var(axis=1).mean())
            longest = max(longest, audio.shape[1] / stretch.recording.sample_rate)
        if not any(powers):
            raise InputError(
                f"{table.path}, line {table.lines[stretch.rows[0]]}: that recording is silent or too short"
            )
        kept.append(np.array(times)[above_pauses(np.array(powers))])
        prints.append(fingerprint(stretch.recording))
        pauses += len(times) - len(kept[-1])
    if pauses:
        log.warning("left out %d clips that are pauses", pauses)

    owners = np.repeat(np.arange(len(stretches)), list(map(len, kept)))
    labels = take(_labels(table, stretches), owners) | {"id": np.arange(len(owners))}
    labels |= splits_for(labels, np.array(prints, np.uint64)[owners]) | {"start": np.concatenate(kept)}
    samples = round((duration if kind == "clips" else longest) * rate)
    shape = (*[1] * (kind == "rirs"), len(geometry.mics), samples)
    if kind == "rirs" and labels["azimuth"].shape[1] > 1:
        raise InputError(f"{table.path} names a response twice; each has one source")

    def batches() -> Iterator[np.ndarray]:
        for stretch, times in zip(stretches, kept, strict=True):
            wanted = set(times.tolist())
            for time, audio in pieces(stretch):
                if time in wanted:
                    own_rate = stretch.recording.sample_rate
                    # A response's gain is the sum of its samples, which must not depend on how many there are.
                    audio = resample(audio, own_rate, rate)[:, :samples] * (own_rate / rate if kind == "rirs" else 1)
                    yield np.pad(audio, ((0, 0), (0, samples - audio.shape[1]))).reshape(1, *shape)

    inputs = [table.path, *(path for stretch in stretches for path in stretch.recording.paths)]
    inputs += [] if isinstance(array, np.ndarray) else [Path(array)]
    options = {
        "truth": str(truth),
        "array": array,
        "channels": channels,
        "duration": duration,
        "kind": kind,
        "rate": rate,
    }
    header = Header(kind, rate, geometry.mics, name=str(truth)).after("import", kind, inputs, **options)
    return Records(header, labels, Bulk((len(owners), *shape), batches))


def _grouped(table: Table, sources: list[Path]) -> dict[tuple[Path, float, float], list[int]]:
    """Rows with the same file and times are sources that sound together."""
    named: dict[str, set[Path]] = defaultdict(set)
    for source in sources:
        for name in audio_files(source) if source.is_dir() else [source.name]:
            for key in (name, Path(name).name, Path(name).stem):
                named[key.lower()].add(source / name if source.is_dir() else source)
    only_some = bool(sources) and not any(source.is_dir() for source in sources)
    groups: dict[tuple[Path, float, float], list[int]] = defaultdict(list)
    spans = zip(table.columns["file"], table.numbers("start", 0), table.numbers("end", np.inf), strict=True)
    for row, (name, start, end) in enumerate(spans):
        name, where = name.replace("\\", "/"), f"{table.path}, line {table.lines[row]}"
        exact = [folder / name for folder in (*sources, table.path.parent) if name and (folder / name).exists()]
        if only_some:
            exact = []
        matches = exact[:1] or sorted(named.get(name.lower(), named.get(Path(name).name.lower(), set())))
        if not matches and only_some:
            continue
        if len(matches) != 1:
            problem = f"could be {matches[0]} or {matches[1]}" if matches else "is not there"
            raise InputError(f"{where}: the file '{name}' {problem}; give its path from the table's folder")
        if not 0 <= start < end:
            raise InputError(f"{where}: start, {start:g} s, must be from 0 up and before end, {end:g} s")
        groups[matches[0], start, end].append(row)
    if not groups:
        raise InputError(f"{table.path} names none of these recordings")
    return groups


def _clips(stretch: _Stretch, duration: float) -> Iterator[tuple[float, np.ndarray]]:
    recording = stretch.recording.between(stretch.start, stretch.end)
    size = max(1, round(duration * recording.sample_rate))
    for windows in slide(recording, stretch.channels, size, size):
        for middle, audio in zip(windows.middles, windows.audio, strict=True):
            yield stretch.start + (middle - audio.shape[1] / 2) / recording.sample_rate, audio


def _response(stretch: _Stretch) -> Iterator[tuple[float, np.ndarray]]:
    recording = stretch.recording.between(stretch.start, stretch.end)
    for index, block in enumerate(recording.blocks(repeat(LONGEST_RESPONSE * recording.sample_rate))):
        if index:
            raise InputError(f"{recording.name} lasts over {LONGEST_RESPONSE} s; is it an impulse response?")
        yield stretch.start, block[stretch.channels]


def _labels(table: Table, stretches: list[_Stretch]) -> Columns:
    """A row for each stretch. Directions have a column for each source, padded with NaN."""
    rows = np.full((len(stretches), max(len(stretch.rows) for stretch in stretches)), -1)
    for index, stretch in enumerate(stretches):
        rows[index, : len(stretch.rows)] = stretch.rows
    values = {name: table.numbers(name, np.nan) for name in ("elevation", "distance")}
    for line, elevation in zip(table.lines, np.nan_to_num(values["elevation"]), strict=True):
        within(f"{table.path}, line {line}: elevation", elevation, -90, 90, " degrees up from the horizontal")
    values["azimuth"] = table.numbers("azimuth") % 360
    labels = {name: np.append(column, np.nan)[rows] for name, column in values.items()}
    for name, cells in table.columns.items():
        if name == "snr":  # later stages compute with it, and a clean clip's is infinite
            finite = replace(table, columns={name: ["" if cell.lower() == "inf" else cell for cell in cells]})
            labels[name] = finite.numbers(name, np.inf)[rows[:, 0]]
        elif name == "fingerprint" and all(re.fullmatch(r"0x[0-9a-f]{16}", cell.lower()) for cell in cells):
            labels[name] = np.array([int(cell, 16) for cell in cells], np.uint64)[rows[:, 0]]  # from bl export
        elif name not in labels and name not in ("start", "end"):
            is_numeric = name != "file" and any(cells) and all(number(cell) is not None for cell in cells if cell)
            column = table.numbers(name, np.nan) if is_numeric or name in UNITS else np.array(cells)
            labels[f"table_{name}" if name in OWN_LABELS else name] = column[rows[:, 0]]
    return labels


def fingerprint(recording: Recording) -> int:
    start = np.ascontiguousarray(next(recording.blocks(repeat(1 << 16))).T)
    return digest(zlib.crc32(start.data), float(start.sum()), recording.paths[0].stat().st_size)


def splits_for(labels: Columns, prints: np.ndarray) -> Columns:
    """The table's splits; or else whole recordings go to one split, or with under three, parts of each."""
    if "split" in labels:
        names = {"val": "validation", "valid": "validation", "dev": "validation", "training": "train"}
        splits = np.array(
            [SPLITS.index(choice("split", names.get(s.lower(), s), SPLITS)) for s in map(str, labels["split"])]
        )
    elif len(set(prints)) >= len(SPLITS):
        splits = assign_splits(prints.astype(str).tolist())
    else:
        splits = np.zeros(len(prints), int)
        for rows in (np.flatnonzero(prints == value) for value in set(prints)):
            splits[rows] = np.searchsorted([0.8, 0.9], (np.arange(len(rows)) + 0.5) / len(rows))
    return {"split": np.array(SPLITS)[splits], "fingerprint": labels.get("fingerprint", prints + splits.astype("u8"))}
