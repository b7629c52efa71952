"""Directions by a trained network."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bltools.localize.estimator import Sources
from bltools.models.builtin import open_model
from bltools.stages.locate import locate
from bltools.stages.reading import Audio, Reading, checked, options_of
from bltools.stages.workers import Workers
from bltools.storage.files import Location, Model, Predictions, Rows


def infer(
    audio: Audio,
    *,
    model: Location | Model = "builtin",
    arch: str | None = None,
    sources: int | str = 1,
    threads: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> Predictions:
    """Estimate directions with a model, by default the built-in one. The input is read as by `baseline`.

    A model with a module of the user's own needs its import path again, as `arch`.
    The label `seen` marks the records that the model trained or validated on.
    """
    how, stored = Reading(**reading), open_model(model)
    audio = checked(audio, how)
    from bltools.models.network import torch_threads
    from bltools.models.saved import Learnt

    name = "builtin" if model == "builtin" else stored.config.get("arch", "")
    method = Learnt(stored, name, device, Sources.parse(sources), arch)
    made = locate(
        audio, method, how, Workers(threads, scheduler).mapper(), stored.header.mics if method.needs_every_mic else None
    )

    def parts() -> Iterator[Rows]:
        # Each batch has a thread of its own, which is faster than sharing each small operation.
        with torch_threads(1):
            for rows in made.parts():
                if "fingerprint" in rows.labels:
                    rows.labels["seen"] = _among(rows.labels["fingerprint"], stored.seen)
                yield rows

    options = {
        "model": name if isinstance(model, Model) else str(model),
        "arch": arch,
        "sources": sources,
        **options_of(how),
    }
    options["classes"] = stored.config.get("classes")
    header = made.header.after("infer", "predictions", stored.header.inputs, **options)
    return replace(made, header=header, parts=parts)


def _among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, values, side="right") > np.searchsorted(ordered, values)
