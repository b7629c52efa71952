"""The files of the LOCATA and DCASE SELD challenges, whose sources move, start and stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bltools.errors import InputError
from bltools.geometry.directions import to_angles, to_vectors
from bltools.storage.audio import write_audio
from bltools.storage.tables import number, read_cells
from bltools.storage.text import to_csv

DCASE_FRAME = 0.1
LARGEST_TABLE = 200 << 20
CLOCK = ("year", "month", "day", "hour", "minute", "second")
ROTATION = [f"rotation_{row}{column}" for row in "123" for column in "123"]


@dataclass(frozen=True)
class Source:
    """Where it is in the array's frame at some times, and the (turns, 2) in which it sounds."""

    name: str
    times: np.ndarray
    directions: np.ndarray  # (times, 3), unit vectors
    distances: np.ndarray  # NaN where unknown
    turns: np.ndarray


def read_dcase(path: Path) -> list[Source]:
    """Each row is a frame, a class, a source, an azimuth, an elevation and perhaps a distance in centimetres."""
    rows: list[list[float | None]] = []
    for line, cells in read_cells(path, LARGEST_TABLE).items():
        last = max(place for place, cell in enumerate(cells) if cell)
        values = [number(cell) for cell in cells[: last + 1]]
        if not rows and not any(value is not None for value in values):
            continue  # a title or a header
        if (
            None in values
            or len(values) not in (5, 6)
            or not abs(values[4] or 0) <= 90
            or not 0 <= (values[0] or 0) < 1e7
        ):
            raise InputError(
                f"{path}, line {line}: expected frame, class, source, azimuth, elevation and maybe distance"
            )
        rows.append([*values, np.nan][:6])
    table, sources = np.array(rows, float).reshape(-1, 6), []
    for key in np.unique(table[:, 1:3], axis=0):
        own = table[(table[:, 1:3] == key).all(axis=1)]
        # The same class and source may stand in one frame twice, for two sounds.
        while len(own):
            frames, first = np.unique(own[:, 0], return_index=True)
            (_, _, _, azimuth, elevation, distance), own = own[first].T, np.delete(own, first, axis=0)
            turns = _turns(np.bincount(frames.astype(int)) > 0) * DCASE_FRAME
            times = (frames + 0.5) * DCASE_FRAME
            sources.append(Source(f"{key[0]:g}", times, to_vectors(azimuth, elevation), distance / 100, turns))
    return sources


def dcase_text(rows: Iterable[tuple[int, int, int, float, float]]) -> str:
    """From frames, classes, sources, azimuths and elevations."""
    return to_csv((*keys, (round(az) + 180) % 360 - 180, round(np.nan_to_num(el))) for *keys, az, el in rows)


def read_locata(audio: Path, rate: int) -> tuple[np.ndarray | None, list[Source]]:
    """For an audio_array_NAME.wav: the microphones' positions if the files give them, and the sources.

    Directions are taken from positions, in the array's own axes. LOCATA's azimuth is ours less 90°.
    """
    name = audio.stem.removeprefix("audio_array_")
    array = _columns(audio.with_name(f"position_array_{name}.txt"), *CLOCK, *"xyz", *ROTATION)
    centres, turns = _vectors(array, ""), np.stack([array[key] for key in ROTATION], axis=1).reshape(-1, 3, 3)
    count = sum(key.startswith("mic") and key.endswith("_x") for key in array)
    in_room = [_vectors(array, f"mic{mic}_") - centres for mic in range(1, count + 1)]
    mics = np.median(np.stack(in_room, axis=1) @ turns, axis=0) if count else None
    times, sources = _seconds(array, array), []
    for path in sorted(audio.parent.glob("position_source_*.txt")):
        who, own = path.stem.removeprefix("position_source_"), _columns(path, *CLOCK, *"xyz")
        places = np.stack([np.interp(times, _seconds(own, array), own[axis]) for axis in "xyz"], axis=1)
        offsets = ((places - centres)[:, None] @ turns)[:, 0] - (0 if mics is None else mics.mean(axis=0))
        activity, distances = audio.with_name(f"VAD_{name}_{who}.txt"), np.linalg.norm(offsets, axis=1)
        sounding = _turns(_columns(activity, "VAD")["VAD"] > 0) / rate if activity.exists() else np.array([[0, np.inf]])
        sources.append(Source(who, times, offsets / distances[:, None], distances, sounding))
    return mics, sources


def write_locata(folder: Path, audio: np.ndarray, rate: int, mics: np.ndarray, sources: list[Source]) -> None:
    """With the array at the origin. A source's table also has LOCATA's angles, in radians from +y and from +z."""
    folder.mkdir(parents=True)
    name, times = folder.name, sources[0].times

    def table(file: str, columns: dict[str, np.ndarray | float]) -> None:
        clock = dict(zip(CLOCK, (2000, 1, 1, times // 3600, times // 60 % 60, times % 60), strict=True))
        cells = np.stack(np.broadcast_arrays(*(clock | columns).values()), axis=1)
        np.savetxt(folder / file, cells, "%.9g", "\t", header="\t".join(clock | columns), comments="")

    def placed(x: np.ndarray) -> dict[str, np.ndarray | float]:
        still = zip(("ref_vec_x", "ref_vec_y", "ref_vec_z", *ROTATION), (0, 1, 0, *np.eye(3).flat), strict=True)
        return dict(zip("xyz", x.T, strict=True)) | dict(still)

    write_audio(folder / f"audio_array_{name}.wav", audio, rate)
    table("required_time.txt", {"valid_flag": 1})
    shape = {f"mic{k}_{axis}": value for k, mic in enumerate(mics, 1) for axis, value in zip("xyz", mic, strict=True)}
    table(f"position_array_{name}.txt", placed(np.zeros(3)) | shape)
    for source in sources:
        azimuth, elevation = np.radians(to_angles(source.directions))
        angles = {"azimuth": (azimuth + np.pi / 2) % (2 * np.pi) - np.pi, "elevation": np.pi / 2 - elevation}
        places = source.directions * np.nan_to_num(source.distances, nan=1)[:, None]
        table(f"position_source_{source.name}.txt", placed(places) | angles)
        sounds = np.searchsorted(source.turns.ravel(), np.arange(audio.shape[1]) / rate, side="right") % 2
        (folder / f"VAD_{name}_{source.name}.txt").write_text("\n".join(["VAD", *map(str, sounds.tolist()), ""]))


def _columns(path: Path, *required: str) -> dict[str, np.ndarray]:
    with path.open(encoding="utf-8-sig", errors="replace") as text:
        names = text.readline().split()
        try:
            columns = dict(zip(names, np.loadtxt(text, ndmin=2).T, strict=True))
        except ValueError as error:
            raise InputError(f"{path} must have a number under each heading on each line") from error
    for name in required:
        if name not in columns:
            raise InputError(f"{path} has no column {name}, which LOCATA's files have")
    return columns


def _vectors(columns: dict[str, np.ndarray], prefix: str) -> np.ndarray:
    return np.stack([columns[prefix + axis] for axis in "xyz"], axis=1)


def _seconds(columns: dict[str, np.ndarray], array: dict[str, np.ndarray]) -> np.ndarray:
    """Since the array's first position, which is when its audio starts."""
    own, first = (3600 * table["hour"] + 60 * table["minute"] + table["second"] for table in (columns, array))
    return (own - first[0] + 43200) % 86400 - 43200


def _turns(sounds: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(sounds, prepend=False, append=False)).reshape(-1, 2)
