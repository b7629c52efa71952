"""The kinds of noise that can be added to a clip."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bltools.chance import Draws
from bltools.geometry.directions import SOUND_SPEED
from bltools.signals.corpus import Span
from bltools.signals.noise import power
from bltools.signals.sources import Signals
from bltools.storage.columns import Columns
from bltools.storage.files import Location

KINDS = ("white", "diffuse", "coloured")
STEEPEST = 9.0
"""Coloured noise is diffuse, and falls by up to so many decibels an octave."""


class Ambience:
    """One of KINDS, or recordings. One with a channel for each microphone is used as it is; others become diffuse."""

    def __init__(self, kind: Location, mics: int = 1) -> None:
        self.kind = kind
        self.recorded = None if kind in KINDS else Signals(Path(kind), keep_channels=mics)

    @property
    def paths(self) -> list[Path]:
        return self.recorded.paths if self.recorded else []

    def plan(
        self, mics: np.ndarray, sample_rate: int, samples: int, draws: Draws, splits: np.ndarray
    ) -> tuple[Callable[[int], np.ndarray], Columns]:
        """A function from a row to its noise (mics, samples), at any level, and labels that say what it is."""
        labels = {"noise": np.full(len(splits), str(self.kind))}
        if self.kind == "white":
            return lambda row: draws.generator(row, "noise").standard_normal((len(mics), samples), np.float32), labels

        field, signals = _field(tuple(mics.flat), sample_rate), self.recorded
        if signals is None:
            slopes = draws.uniform("slope") * STEEPEST * (self.kind == "coloured")
            return lambda row: field.noise(draws.generator(row, "noise"), samples, float(slopes[row])), labels

        choices, span = signals.choose(draws.branch("noise"), splits), Span(sample_rate, samples)

        def recorded(row: int) -> np.ndarray:
            first = signals.excerpt(choices, row, span)
            if len(first) == len(mics):
                return first
            takes = np.concatenate([first, *(signals.excerpt(choices, row, span, k) for k in range(1, len(mics)))])
            return field.spread(takes / np.sqrt(power(takes[:, None]) + 1e-30).astype(np.float32)[:, None])

        return recorded, {"noise": choices.labels["class"], "noise_file": choices.labels["file"]}


@lru_cache(4)
def _field(positions: tuple[float, ...], sample_rate: int) -> Any:
    from bltools.acoustics.diffuse import DiffuseField

    return DiffuseField(np.reshape(positions, (-1, 3)), sample_rate, SOUND_SPEED)
