"""Any file in, a picture out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bltools.errors import InputError, choice, unknown, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import to_angles
from bltools.localize.estimator import ONE_SOURCE
from bltools.scoring import charts, pictures
from bltools.scoring.matching import vectors
from bltools.stages.score import Scored, compared, score
from bltools.storage.columns import Columns, take
from bltools.storage.files import Location, Model, Predictions, Records
from bltools.storage.loading import load
from bltools.storage.output import Output

File = Records | Predictions | Model
KINDS = {
    "room": ("rirs", "clips"),
    "response": ("rirs",),
    "spectrum": ("clips",),
    "training": ("model",),
    "filters": ("model",),
    "classes": ("model",),
    "errors": ("predictions",),
    "polar": ("predictions",),
    "heatmap": ("predictions",),
    "time": ("predictions",),
}
"""The kinds of file that each picture is made from."""

MOST_POINTS = 3000


@dataclass(frozen=True)
class Choices:
    by: list[str]
    metric: str | None
    classes: int | None
    record: int
    layers: Sequence[int]
    filters: Sequence[int]


def plot(
    *sources: Location | File,
    kind: str | None = None,
    output: Location | Output | None = None,
    by: str | Sequence[str] = (),
    metric: str | None = None,
    classes: int | None = None,
    record: int = 0,
    layers: Sequence[int] = (),
    filters: Sequence[int] = (0,),
) -> Figure:
    """A matplotlib figure of the `kind` that suits the files, also written to `output` (PNG, SVG or PDF) if given."""
    target = None if output is None else Output.at(output)
    form = choice("suffix", target.path.suffix[1:] or "png", pictures.FORMS) if target and target.path else "png"
    files: list[Any] = list(map(load, sources))
    if not files:
        raise InputError("name a file to draw")
    if target:
        target.check([path for file in files for path in file.header.inputs])
    files = [file.in_memory() if isinstance(file, Predictions) else file for file in files]
    choices = Choices([by] if isinstance(by, str) else list(by), metric, classes, record, layers, filters)
    kind, first = choice("kind", kind or _usual(files, choices), KINDS), files[0].header
    if first.kind not in KINDS[kind]:
        fitting = ", ".join(name for name, kinds in KINDS.items() if first.kind in kinds)
        raise InputError(f"--kind {kind} needs {KINDS[kind][0]}, but {first.name} holds {first.kind}; use {fitting}")
    if kind in ("errors", "polar", "heatmap"):
        figure = _comparison(kind, files, choices)
    elif kind == "classes":
        figure = _classes(*files)
    elif len(files) > 1:
        raise InputError(f"--kind {kind} draws one file, not {len(files)}")
    else:
        draw: Any = {"room": _room, "response": _response, "spectrum": _spectrum, "filters": _filters, "time": _time}
        figure = draw.get(kind, _training)(files[0], choices)
    if target:
        with target.open() as stream:
            stream.write(pictures.encode(figure, form))
    return figure


def _usual(files: list[File], choices: Choices) -> str:
    first = files[0]
    if isinstance(first, Model):
        return "classes" if len(files) > 1 else "filters" if choices.layers else "training"
    if isinstance(first, Records):
        return "spectrum" if first.header.kind == "clips" else "room" if "room_size" in first.labels else "response"
    if choices.by:
        return "errors" if len(choices.by) == 1 else "heatmap"
    rows = first.rows()
    is_one_recording = len(files) == 1 and len(np.unique(rows.labels["id"])) == 1
    if "azimuth" not in rows.labels or is_one_recording or ("track" in rows.estimates and len(files) == 1):
        return "time"
    return "errors" if len(np.unique(rows.labels.get("snr", 0))) > 1 else "polar"


def _comparison(kind: str, files: list[Predictions], choices: Choices) -> Figure:
    if kind == "polar":
        pairs = compared(files, include_seen=False)
        return charts.polar_errors({name: Scored(*pair, 5, None).by_azimuth() for name, pair in pairs.items()})
    labels = choices.by or ["snr"]
    if kind == "heatmap" and len(files) > 1 and "method" not in labels:
        labels = [*labels, "method"]
    if len(labels) not in ((1,) if kind == "errors" else (2, 3, 4)):
        needed = "one label" if kind == "errors" else "two to four labels, of which method is one for several files"
        raise InputError(f"--kind {kind} takes --by with {needed}")
    rows = score(*files, by=[label for label in labels if label != "method"], classes=choices.classes)
    metric = choices.metric or ("accuracy" if kind == "heatmap" and "accuracy" in rows[0] else "mean")
    if metric not in (known := [name for name in rows[0] if name not in (*labels, "method")]):
        raise unknown("metric", metric, known)
    return charts.error_curves(rows, labels[0], metric) if kind == "errors" else charts.heat_maps(rows, labels, metric)


def _time(predictions: Predictions, choices: Choices) -> Figure:
    rows = predictions.rows()
    records = np.unique(rows.labels["id"])
    within("--record", choices.record, 0, len(records) - 1)
    labels, estimates = (
        take(columns, rows.labels["id"] == records[choices.record]) for columns in (rows.labels, rows.estimates)
    )
    found = np.stack([estimates["azimuth"], estimates["elevation"]])
    truth = _true_angles(predictions.header.mics, labels)
    return charts.directions(labels["time"], found, estimates["confidence"], estimates.get("track"), truth)


def _true_angles(mics: np.ndarray, labels: Columns) -> np.ndarray:
    """(2, rows, sources), as the array would report them."""
    if "azimuth" not in labels:
        return np.empty((2, len(labels["id"]), 0))
    return np.stack(to_angles(Ambiguity(mics).fold(vectors(labels))))


def _one(records: Records, row: int) -> np.ndarray:
    within("--record", row, 0, len(records) - 1)
    return next(batch[row - rows[0]] for rows, batch in records.batches() if row <= rows[-1])


def _room(records: Records, choices: Choices) -> Figure:
    """One record's room and array, with the sources of all the records that share them."""
    labels, row = records.labels, choices.record
    within("--record", row, 0, len(records) - 1)
    if "room_size" not in labels:
        raise InputError(f"{records.header.name} was not simulated, so its room is unknown")
    places = np.hstack([labels["room_size"], labels["array_position"], labels["room"][:, None]])
    alike = np.flatnonzero((places == places[row]).all(axis=1))[:MOST_POINTS]
    names = {"sources": "source_position", "interferers": "interferer_position", "paths": "source_path"}
    things = {
        name: labels[label][alike if name != "paths" else row] for name, label in names.items() if label in labels
    }
    things["array"] = labels.get("array_path", labels["array_position"])[row]
    (x, y, height), scene = labels["room_size"][row], records.header.history[0].get("scene", {})
    spec = np.ravel(scene.get("room", {}))[labels["room"][row] if "room" in scene else 0]
    outline = np.array(spec.get("floor") or [[0, 0], [x, 0], [x, y], [0, y]]) if np.isfinite(x) else None
    return pictures.room(outline, height, things)


def _response(records: Records, choices: Choices) -> Figure:
    first = _one(records, choices.record).reshape(-1, records.bulk.shape[-1])[0]
    rt60 = records.labels["rt60"][choices.record] if "rt60" in records.labels else 0
    return pictures.response(first, records.header.sample_rate, float(rt60))


def _spectrum(records: Records, choices: Choices) -> Figure:
    from bltools.localize.classical import Classical
    from bltools.localize.truth import window_labels

    audio, (rate, mics) = _one(records, choices.record), (records.header.sample_rate, records.header.mics)
    size = min(audio.shape[1], rate // 10)
    starts = np.arange(0, audio.shape[1] - size + 1, max(size // 4, audio.shape[1] // 1000))
    estimator = Classical(search="horizon").estimator(mics, rate, size)
    power = np.concatenate([estimator.spectrum(audio[None, :, start : start + size]) for start in starts])
    labels = window_labels(records.labels, np.full(len(starts), choices.record), starts / rate, size / rate)
    azimuths = to_angles(estimator.circle.directions)[0]
    return pictures.spatial_spectrum(labels["time"], azimuths, power, _true_angles(mics, labels)[0])


def _training(model: Model, choices: Choices) -> Figure:
    if not model.curves:
        raise InputError(f"{model.header.name} was fitted in one pass, so it has no training curves")
    return pictures.training_curves(model.curves)


def _filters(model: Model, choices: Choices) -> Figure:
    from bltools.models.beamlearning import BeamLearning
    from bltools.models.saved import restore

    network = restore(model)
    if not isinstance(network, BeamLearning):
        raise InputError(f"{model.header.name} has no filterbanks; --kind filters is for BeamLearning")
    network.freeze()
    azimuths, hertz, maps = np.arange(0, 360, 5), np.linspace(100, min(4000, 0.45 * network.sample_rate), 40), {}
    for layer in choices.layers or (1, 4, 6):
        within("a layer", layer, 1, len(network.filterbanks))
        levels = network.directivity(layer, azimuths, hertz)
        for channel in choices.filters:
            within("a filter", channel, 0, levels.shape[2] - 1)
            maps[f"layer {layer}, filter {channel}"] = levels[..., channel]
    return pictures.filter_maps(azimuths, hertz, maps)


def _classes(model: Model, *others: File) -> Figure:
    from bltools.models.frames import FrameNetwork
    from bltools.models.saved import restore

    network, clips = restore(model), others[0] if len(others) == 1 else None
    if not isinstance(network, FrameNetwork) or not network.is_classifier:
        raise InputError(f"{model.header.name} has no classes; train it with --task classification")
    if not isinstance(clips, Records) or clips.header.kind != "clips" or "azimuth" not in clips.labels:
        raise InputError("--kind classes needs labelled clips after the model, as in bl plot model.h5 test.h5")
    network.freeze()
    estimator = network.estimator(clips.header.mics, clips.header.sample_rate, clips.bulk.shape[2], ONE_SOURCE)
    chances = np.concatenate([estimator.means(estimator.gather(batch)) for _, batch in clips.batches()])
    truth = _true_angles(clips.header.mics, clips.labels)[0, :, 0]
    known = np.isfinite(truth)
    return pictures.class_directivity(truth[known], chances[known], to_angles(network.outputs)[0])
