"""Opening our files, from a path or a pipe, and checking that they are what they say."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bltools.errors import InputError
from bltools.storage import hdf5
from bltools.storage.acoular import is_time_data
from bltools.storage.columns import check_lengths
from bltools.storage.files import MAKERS, Header, Location, Model, Predictions, Records, Rows, Stored
from bltools.storage.hdf5 import Contents


def load(source: Location | Records | Predictions | Model) -> Records | Predictions | Model:
    """Open any file that bltools wrote. Audio and responses are read only when they are used."""
    if isinstance(source, Records | Predictions | Model):
        return source
    if source == "-":
        if sys.stdin.isatty():
            raise InputError("there is no input; name a file, or pipe one in")
        name, path, contents = (
            "standard input",
            Path("/dev/stdin"),
            hdf5.read_stream(sys.stdin.buffer, "standard input"),
        )
    else:
        name, path, contents = str(source), Path(source), hdf5.read_file(Path(source))
    return unpack(contents, name, path)


def unpack(contents: Contents, name: str, path: Path) -> Records | Predictions | Model:
    try:
        return _unpack(contents, name, path)
    except KeyError as error:
        raise InputError(f"{name} is not a whole bltools file: it has no {error}") from error
    except (TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{name} is damaged: {error}") from error


def holds_hdf5(source: Location) -> bool:
    """Ours, and no recording. An empty standard input or a terminal counts too, for `load` to say what is wrong."""
    if source != "-":
        return hdf5.is_hdf5(Path(source)) and not (Path(source).is_file() and is_time_data(Path(source)))
    stream: Any = sys.stdin.buffer
    return sys.stdin.isatty() or stream.peek(1)[:1] in (b"", hdf5.SIGNATURE[:1])


def load_records(source: Location | Records, kind: str) -> Records:
    records = _load_kind(source, kind)
    assert isinstance(records, Records)
    return records


def load_predictions(source: Location | Predictions) -> Predictions:
    predictions = _load_kind(source, "predictions")
    assert isinstance(predictions, Predictions)
    return predictions


def load_model(source: Location | Model) -> Model:
    model = _load_kind(source, "model")
    assert isinstance(model, Model)
    return model


def _load_kind(source: Location | Records | Predictions | Model, kind: str) -> Stored:
    stored = load(source)
    stored.header.expect(kind)
    return stored


def _unpack(contents: Contents, name: str, path: Path) -> Records | Predictions | Model:
    attributes, labels = contents.attributes, contents.group("labels")
    kind, mics = attributes["kind"], contents.datasets["mics"].astype(float)
    header = Header(kind, int(attributes["sample_rate"]), mics, _history(attributes), name, (path,))
    if kind == "model":
        seen = contents.datasets["seen/fingerprint"]
        config = json.loads(attributes["config"])
        return Model(
            header, config, contents.group("weights"), contents.group("training"), seen, contents.group("state")
        )
    if kind == "predictions":
        estimates = contents.group("estimates")
        check_lengths(labels, count := len(estimates["azimuth"]), name)
        rows = Rows({"id": np.arange(count)} | labels, estimates)
        return Predictions(header, attributes.get("method", path.stem), lambda: [rows], count)
    if contents.bulk is None:
        raise InputError(f"{name} has the kind '{kind}', which is none of {', '.join(MAKERS)}")
    shape = contents.bulk.shape
    if (
        len(shape) != (4 + ("path_time" in labels) if kind == "rirs" else 3)
        or 0 in shape
        or mics.shape != (shape[-2], 3)
    ):
        raise InputError(f"{name}: /{hdf5.BULK_NAMES[kind]} is {shape}, which does not fit /mics, {mics.shape}")
    check_lengths(labels, shape[0], name)
    return Records(header, {"id": np.arange(shape[0])} | labels, contents.bulk)


def _history(attributes: dict[str, Any]) -> tuple[dict[str, Any], ...]:
    text = str(attributes.get("history", "[]"))
    try:
        steps = json.loads(text)
    except ValueError:
        steps = [text]  # another program's free text
    steps = steps if isinstance(steps, list) else [steps]
    return tuple(step if isinstance(step, dict) else {"command": step} for step in steps)
