"""Our files in, other programs' out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bltools.errors import InputError, choice
from bltools.geometry.directions import to_vectors
from bltools.localize.truth import window_labels
from bltools.models.builtin import open_model
from bltools.storage import challenges, sofa
from bltools.storage.acoular import write_time_data
from bltools.storage.audio import write_audio
from bltools.storage.challenges import DCASE_FRAME, Source
from bltools.storage.columns import Columns, take
from bltools.storage.files import Location, Model, Predictions, Records
from bltools.storage.geometries import acoular_text
from bltools.storage.loading import load
from bltools.storage.output import Output, new_folder
from bltools.storage.text import to_csv

FORMATS = {
    "wav": ("clips", "rirs"),
    "acoular": ("clips",),
    "locata": ("clips",),
    "dcase": ("clips", "predictions"),
    "sofa": ("rirs",),
    "onnx": ("model",),
}
"""The kinds of file that each is made from. The last two are files, and the others folders."""

LOCATA_STEP = 1 / 120
TRUTH_STEP = 0.25
RENAMED = {"file": "signal", "start": "offset"}
"""Labels whose names mean something else in a truth table."""


def export(
    source: Location | Records | Predictions | Model,
    output: Location,
    *,
    format: str | None = None,
    array: Location | np.ndarray | None = None,
    rate: int | None = None,
    window: float | None = None,
    sources: int | str | None = None,
) -> Path:
    """Write a .sofa or an .onnx file, or a new folder in the `format` wav (the default), acoular, locata or dcase.

    An ONNX model takes one `window` of seconds at one `rate` from one `array`, and finds so many `sources`.
    """
    path, how = Path(output), {"array": array, "rate": rate, "window": window, "sources": sources}
    if (not format and path.suffix.lower() not in ("", ".sofa", ".onnx") and not path.is_dir()) or str(output) == "-":
        raise InputError(f"cannot export to {output}; name a .sofa or an .onnx file, or a new folder")
    form = choice(
        "format", format or (path.suffix[1:] if path.suffix.lower() in (".sofa", ".onnx") else "wav"), FORMATS
    )
    stored = open_model("builtin") if source == "builtin" else load(source)
    header = stored.header
    if header.kind not in FORMATS[form]:
        fitting = " or ".join(name for name, kinds in FORMATS.items() if header.kind in kinds)
        raise InputError(f"{header.name} holds {header.kind}, which {form} cannot; export it as {fitting}")
    for name in (name for name, value in how.items() if value is not None and form != "onnx"):
        raise InputError(f"--{name} is for exporting a model")
    if isinstance(stored, Model):
        from bltools.acoustics.array_spec import load_array
        from bltools.models.exported import to_onnx

        Output(path).check([*header.inputs, *([Path(array)] if isinstance(array, str | Path) else [])])
        graph = to_onnx(stored, None if array is None else load_array(array).mics, rate, window, sources or 1)
        with Output(path).open() as stream:
            stream.write(graph)
    elif isinstance(stored, Predictions):
        with new_folder(path, 0) as folder:
            _estimates_as_dcase(stored, folder)
    elif form == "sofa":
        Output(path).check(header.inputs, 2 * stored.bulk.nbytes)
        with Output(path).named(".sofa") as partial:
            sofa.write(stored, partial)
    else:
        if len(stored.bulk.shape) > 4:
            raise InputError(f"{header.name} holds responses along paths; export the clips that bl mix makes of them")
        if form in ("locata", "dcase") and "azimuth" not in stored.labels:
            raise InputError(f"{header.name} has no true directions, which {form} needs; export it as wav")
        with new_folder(path, stored.bulk.nbytes) as folder:
            _records_into(folder, stored, form)
    return path


def _records_into(folder: Path, records: Records, form: str) -> None:
    (rate, mics), labels = (records.header.sample_rate, records.header.mics), records.labels
    seconds, rows = records.bulk.shape[-1] / rate, []
    for row, audio in (
        (row, audio) for rows, batch in records.batches() for row, audio in zip(rows, batch, strict=True)
    ):
        name = f"{row:06d}"
        if form == "locata":
            own = _sources(labels, row, seconds)
            challenges.write_locata(folder / f"task1/recording{row + 1}/array", audio, rate, mics, own)
        elif form == "dcase":
            write_audio(folder / f"{name}.wav", audio, rate)
            frames = _windows(labels, row, seconds, DCASE_FRAME)
            kinds = [
                int(c) if c.isdecimal() else 0 for c in map(str, np.ravel(labels.get("class", labels["azimuth"])[row]))
            ]
            found = zip(*np.nonzero(np.isfinite(frames["azimuth"])), strict=True)
            lines = (
                (f, kinds[s % len(kinds)], s, frames["azimuth"][f, s], frames["elevation"][f, s]) for f, s in found
            )
            (folder / f"{name}.csv").write_text(challenges.dcase_text(lines))
        else:
            parts = list(enumerate(audio)) if audio.ndim == 3 else [(None, audio)]
            for source, part in (pair for pair in parts if pair[0] is None or pair[1].any()):
                file = name + f"-{source}" * (len(parts) > 1) + (".wav" if form == "wav" else ".h5")
                (write_audio if form == "wav" else write_time_data)(folder / file, part, rate)
                rows += [{"file": file} | line for line in _truth(labels, row, source, seconds)]
    if rows:
        names = list(dict.fromkeys(name for line in rows for name in line))
        (folder / "truth.csv").write_text(
            to_csv([names, *([line.get(name) for name in names] for line in rows)]), "utf-8"
        )
    if form != "locata":
        (folder / "mics.csv").write_text(to_csv([list("xyz"), *mics.tolist()]))
    if form == "acoular":
        (folder / "mics.xml").write_text(acoular_text(mics))


def _windows(labels: Columns, row: int, seconds: float, step: float) -> Columns:
    starts = np.arange(max(1, round(seconds / step))) * step
    windows = window_labels(labels, np.full(len(starts), row), starts, min(step, seconds))
    return dict.fromkeys(("elevation", "distance"), windows["azimuth"] * np.nan) | windows


def _truth(labels: Columns, row: int, only: int | None, seconds: float) -> Iterator[dict[str, object]]:
    """A line for each source; and for each short stretch, where they move or pause."""
    if "azimuth" not in labels:
        return
    is_timed = only is None and bool(labels.keys() & {"turns", "path_time"})
    windows = (
        _windows(labels, row, seconds, TRUTH_STEP if is_timed else seconds)
        if only is None
        else take(labels, np.array([row]))
    )
    times, sources = windows.pop("time", np.zeros(1)), windows["azimuth"].shape[1]
    for index, source in zip(*np.nonzero(np.isfinite(windows["azimuth"])), strict=True):
        if only in (None, source):
            line: dict[str, object] = (
                {"start": round(times[index] - TRUTH_STEP / 2, 6), "end": round(times[index] + TRUTH_STEP / 2, 6)}
                if is_timed
                else {}
            )
            for name, column in windows.items():
                is_own = column.shape[1:] == (sources,) and not name.endswith(("_size", "_position", "_facing"))
                if name == "fingerprint":  # as text, which a spreadsheet does not round
                    line[name] = f"0x{column[index]:016x}"
                elif is_own or column.ndim == 1:
                    value = (column[index, source] if is_own else column[index]).item()
                    line[RENAMED.get(name, name)] = None if value != value else value
            yield line


def _sources(labels: Columns, row: int, seconds: float) -> list[Source]:
    times = np.arange(int(seconds / LOCATA_STEP) + 1) * LOCATA_STEP
    always = {name: column for name, column in labels.items() if name != "turns"}
    at: dict[str, Any] = {"elevation": 0.0, "distance": np.nan} | window_labels(
        always, np.full(len(times), row), times, 0
    )
    directions, distances = to_vectors(at["azimuth"], at["elevation"]), at["distance"] + 0 * at["azimuth"]
    turns = labels["turns"][row] if "turns" in labels else np.tile([0, np.inf], (directions.shape[1], 1, 1))
    present = np.flatnonzero(np.isfinite(directions[0, :, 0]))
    own = [
        Source(f"talker{k + 1}", times, directions[:, k], distances[:, k], turns[k][np.isfinite(turns[k, :, 0])])
        for k in present
    ]
    return own or [Source("nobody", times, to_vectors(0 * times), times * np.nan, np.zeros((0, 2)))]


def _estimates_as_dcase(predictions: Predictions, folder: Path) -> None:
    """Each frame takes the window whose middle is nearest. A recording's table gets its name."""
    rows, names = predictions.rows(), set()
    ids, order = rows.labels["id"], np.argsort(rows.labels["id"], kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        times, found = rows.labels["time"][own], take(rows.estimates, own)
        middles = (np.arange(round((times[0] + times[-1]) / DCASE_FRAME)) + 0.5) * DCASE_FRAME
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, middles)
        azimuth, elevation = found["azimuth"][nearest], found["elevation"][nearest]
        numbers = found.get("track", np.broadcast_to(np.arange(azimuth.shape[1]), found["azimuth"].shape))[nearest]
        lines = ((f, 0, numbers[f, s], azimuth[f, s], elevation[f, s]) for f, s in np.argwhere(np.isfinite(azimuth)))
        name = Path(rows.labels["record"][own[0]]).stem if "record" in rows.labels else f"{ids[own[0]]:06d}"
        name += f"-{ids[own[0]]}" * (name in names)
        names.add(name)
        (folder / f"{name}.csv").write_text(challenges.dcase_text(lines))
