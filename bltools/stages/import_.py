"""Recordings or responses from elsewhere in; clips or rirs out."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path

import numpy as np

from bltools.acoustics.array_spec import load_array
from bltools.errors import InputError, choice, within
from bltools.geometry.arrays import Array, centred
from bltools.geometry.directions import to_angles
from bltools.localize.truth import window_labels
from bltools.stages.import_table import fingerprint, from_table, splits_for
from bltools.storage import challenges, recordings, sofa
from bltools.storage.audio import audio_files, resample
from bltools.storage.challenges import Source
from bltools.storage.columns import Columns, join
from bltools.storage.files import Header, Location, Records, from_arrays
from bltools.storage.hdf5 import Bulk
from bltools.storage.recordings import Recording

FORMATS = ("table", "sofa", "locata", "dcase")
PATH_STEP = 0.05


def import_(
    sources: Location | Sequence[Location] = (),
    *,
    format: str | None = None,
    truth: Location | None = None,
    array: Location | np.ndarray | None = None,
    channels: Sequence[int] | None = None,
    kind: str = "clips",
    duration: float = 1.0,
    rate: int | None = None,
) -> Records:
    """Label the recordings that a `truth` table names, which are among `sources` or beside the table.

    Clips of `duration` seconds are cut from them, pauses left out. With `kind="rirs"`, each is one response.
    A single folder's truth.csv and mics.csv are the defaults for `truth` and `array`. A SOFA file and LOCATA's
    folders need no table. With `format="dcase"`, each recording has a table of its name, in the folder `truth`.
    """
    kind = choice("kind", kind, ("clips", "rirs"))
    within("--duration", duration, 0.001, 600, " seconds")
    within("--rate", 1000 if rate is None else rate, 1000, 768_000)
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    for path in paths:
        path.stat()
    form = choice("format", format or _evident(paths, truth), FORMATS)
    if form == "table":
        return from_table(paths, truth, array, channels, kind, duration, rate)
    if form == "sofa":
        if len(paths) != 1 or truth or array is not None:
            raise InputError("give one SOFA file, which has its own array and directions; bl cat joins several")
        return _from_sofa(paths[0], channels, rate)
    if kind == "rirs":
        raise InputError(f"{form} files are recordings; leave out --kind rirs")
    files = [
        file for path in paths for file in ([path / name for name in audio_files(path)] if path.is_dir() else [path])
    ]
    files = [file for file in files if form == "dcase" or file.name.startswith("audio_array_")]
    if not files:
        raise InputError(f"there is no {form} recording in {', '.join(map(str, paths)) or 'the input'}")
    heard = [recordings.from_paths([file])[0] for file in files]
    geometry = None if array is None else load_array(array)
    if form == "dcase":
        tables = [_dcase_table(file, truth) for file in files]
        every = list(map(challenges.read_dcase, tables))
        if geometry is None and (beside := files[0].with_name("mics.csv")).exists():
            geometry = load_array(beside)
    else:
        if len(names := {file.stem.removeprefix("audio_array_") for file in files}) > 1:
            raise InputError(
                f"these are from the arrays {', '.join(sorted(names))}; name one's folders, as in task1/*/{min(names)}"
            )
        tables = [table for file in files for table in file.parent.glob("*.txt")]
        read = [challenges.read_locata(file, one.sample_rate) for file, one in zip(files, heard, strict=True)]
        every = [own for _, own in read]
        if geometry is None and (mics := read[0][0]) is not None:
            geometry = Array(centred(mics[list(channels)] if channels and max(channels) < len(mics) else mics))
    if geometry is None:
        raise InputError("say which array made the recordings, as in --array mics.csv")
    options = {"format": form, "truth": truth, "array": array, "channels": channels, "duration": duration, "rate": rate}
    header = Header("clips", rate or heard[0].sample_rate, geometry.mics, name=str(paths[0]))
    inputs = [*files, *tables, *([Path(array)] if isinstance(array, str | os.PathLike) else [])]
    maps = [geometry.channel_map(one.channels, channels, one.name) for one in heard]
    return _over_time(header.after("import", "clips", inputs, inputs=paths, **options), heard, maps, every, duration)


def _evident(paths: list[Path], truth: Location | None) -> str:
    if any(path.suffix.lower() == ".sofa" for path in paths):
        return "sofa"
    is_locata = not truth and any(path.is_dir() and any(path.rglob("position_array_*.txt")) for path in paths)
    return "locata" if is_locata else "table"


def _from_sofa(path: Path, channels: Sequence[int] | None, rate: int | None) -> Records:
    responses, own_rate, mics, labels = sofa.read(path)
    if channels:
        chosen = Array(np.zeros((len(channels), 3))).channel_map(len(mics), channels, str(path))
        responses, mics = responses[:, chosen], mics[chosen]
    rate = rate or own_rate
    made = from_arrays(resample(responses, own_rate, rate)[:, None] * (own_rate / rate), mics, rate, **labels)
    header = made.header.after("import", "rirs", [path], inputs=[path], channels=channels, rate=rate)
    return Records(header, made.labels, made.bulk)


def _dcase_table(audio: Path, truth: Location | None) -> Path:
    place = Path(truth) if truth else audio.parent
    found = [place] if place.is_file() else [path for path in place.rglob("*.[cC][sS][vV]") if path.stem == audio.stem]
    if len(found) != 1:
        raise InputError(f"{place} has {len(found)} tables named {audio.stem}.csv; give --truth a folder that has one")
    return found[0]


def _over_time(
    header: Header, heard: list[Recording], maps: list[list[int]], every: list[list[Source]], duration: float
) -> Records:
    """Each recording whole, in clips that are labelled over time. The last is filled up with silence."""
    times, parts, prints = np.arange(math.ceil(duration / PATH_STEP - 1e-9) + 1) * PATH_STEP, [], []
    sizes = [max(1, round(duration * one.sample_rate)) for one in heard]
    for recording, size, sources in zip(heard, sizes, every, strict=True):
        if not recording.samples:
            raise InputError(f"{recording.name} holds no samples")
        starts = np.arange(0, recording.samples, size) / recording.sample_rate
        ends = np.minimum(starts + duration, recording.samples / recording.sample_rate)
        parts += [_clip_labels(recording.name, sources, times, *span) for span in zip(starts, ends, strict=True)]
        prints += [fingerprint(recording)] * len(starts)
    labels = join(parts) | {"id": np.arange(len(parts)), "path_time": np.tile(times, (len(parts), 1))}
    whole = window_labels(labels, labels["id"], np.zeros(len(parts)), duration)
    labels |= {name: whole[name] for name in ("azimuth", "elevation", "distance", "count")}
    labels |= splits_for(labels, np.array(prints, np.uint64))
    samples = round(duration * header.sample_rate)

    def batches() -> Iterator[np.ndarray]:
        for recording, size, channels in zip(heard, sizes, maps, strict=True):
            for block in recording.blocks(repeat(size)):
                audio = resample(block[channels], recording.sample_rate, header.sample_rate)[:, :samples]
                yield np.pad(audio, ((0, 0), (0, samples - audio.shape[1])))[None]

    return Records(header, labels, Bulk((len(parts), len(header.mics), samples), batches))


def _clip_labels(file: str, sources: list[Source], times: np.ndarray, start: float, end: float) -> Columns:
    """One row, with the sources that sound between these times. A clip with none has one that never does."""
    clipped = [(source, source.turns.clip(start, end) - start) for source in sources]
    own = [(source, turns[turns[:, 1] > turns[:, 0] + 1e-9]) for source, turns in clipped]
    own = [(source, turns) for source, turns in own if len(turns)]
    paths = np.full((max(1, len(own)), 4, len(times)), np.nan)
    all_turns = np.full((len(paths), max((len(turns) for _, turns in own), default=1), 2), np.nan)
    for index, (source, turns) in enumerate(own):
        paths[index] = [np.interp(start + times, source.times, x) for x in (*source.directions.T, source.distances)]
        all_turns[index, : len(turns)] = turns
    azimuth, elevation = to_angles(paths[:, :3].swapaxes(1, 2))
    row = {"path_azimuth": azimuth, "path_elevation": elevation, "path_distance": paths[:, 3], "turns": all_turns}
    row |= {
        "class": np.array([source.name for source, _ in own] or [""]),
        "file": np.array(file),
        "start": np.array(start),
    }
    return {name: column[None] for name, column in row.items()}
