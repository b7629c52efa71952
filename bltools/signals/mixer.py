"""Clips from responses and dry signals: who sounds when, how loud, and through what."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bltools.acoustics.materials import sound_speed
from bltools.errors import InputError
from bltools.signals.convolution import Convolver
from bltools.signals.corpus import Span
from bltools.signals.moving import PathConvolver, gate
from bltools.signals.noise import add_noise, power
from bltools.signals.sources import Choices, Signals
from bltools.storage.columns import Columns, take
from bltools.storage.files import check_finite


@dataclass(frozen=True)
class Cast:
    """The plan for some clips. Its emitters are the sources, then the interferers."""

    labels: Columns
    choices: Sequence[Choices]  # for each emitter
    gains: np.ndarray  # (clips, emitters), and 0 for one that is absent
    ids: np.ndarray  # of each clip's response

    def __getitem__(self, rows: slice) -> "Cast":
        return Cast(take(self.labels, rows), [own[rows] for own in self.choices], self.gains[rows], self.ids[rows])


@dataclass(frozen=True)
class Mixer:
    name: str  # of the responses, for messages
    rate: int
    signals: Sequence[Signals]  # for each emitter
    sources: int
    onset: bool
    convolver: Convolver
    mover: PathConvolver | None

    def __call__(self, task: tuple[Cast, list[np.ndarray]]) -> np.ndarray:
        """(clips, mics, samples), from a response for each."""
        cast, responses = task
        clips = np.empty((len(responses), responses[0].shape[-2], self.convolver.samples), np.float32)
        for row, (response, gains) in enumerate(zip(responses, cast.gains, strict=True)):
            if row == 0 or response is not responses[row - 1]:
                check_finite(response[None], self.name, cast.ids[row:])
                heard, arrivals = np.flatnonzero((gains > 0) | (np.arange(len(gains)) == 0)), _arrivals(response)
                transformed = None if self.mover else self.convolver.transform(response[heard])
            emitted = (self._emitted(cast, row, k, arrivals[k]) for k in heard.tolist())
            dry, shares = map(np.array, zip(*emitted, strict=True))
            if self.mover:
                pairs = zip(heard.tolist(), dry, strict=True)
                wet = np.stack([self.mover.apply(response[k], self._delays(cast, row, k), x) for k, x in pairs])
            else:
                wet = self.convolver.apply(transformed, dry)
            first = np.searchsorted(heard, self.sources)
            clips[row] = _balanced(wet[:first], gains[heard[:first]], shares[:first])
            if len(gains) > self.sources:
                unwanted = _balanced(wet[first:], gains[heard[first:]], shares[first:])
                clips[row] = add_noise(clips[row], unwanted, cast.labels["sir"][row])
        return clips

    def _own(self, cast: Cast, name: str, row: int, k: int) -> Any:
        column = cast.labels.get(name if k < self.sources else f"interferer_{name}")
        return None if column is None else column[row, k if k < self.sources else k - self.sources]

    def _emitted(self, cast: Cast, row: int, k: int, arrival: int) -> tuple[np.ndarray, float]:
        """The dry signal from taps - 1 samples before the clip, and the share of the clip in which it sounds."""
        lead, samples = self.convolver.taps - 1, self.convolver.samples
        dry = np.zeros(lead + samples, np.float32)
        if not cast.gains[row, k]:
            return dry, 0
        if not self.onset or k >= self.sources:
            # The source is active when its sound arrives, not when it leaves.
            span = Span(self.rate, samples, lead - arrival, arrival)
        elif arrival < samples:
            span = Span(self.rate, samples - arrival, after=arrival)
        else:
            raise InputError(f"with --onset the sound arrives at sample {arrival}, after the clip; make it longer")
        dry[-span.samples :] = self.signals[k].excerpt(cast.choices[k], row, span)[0]
        if (turns := self._own(cast, "turns", row, k)) is None:
            return dry, 1
        opening = gate(turns, -lead, len(dry), self.rate)
        return dry * opening, float(opening[lead:].mean())

    def _delays(self, cast: Cast, row: int, k: int) -> np.ndarray:
        """In samples, at each point of a path."""
        metres = np.nan_to_num(self._own(cast, "path_distance", row, k))
        return metres * self.rate / sound_speed(cast.labels["temperature"][row])


def _arrivals(response: np.ndarray) -> np.ndarray:
    """For each source, the sample at which the first microphone first hears it."""
    size = np.abs(response.reshape(len(response), -1, response.shape[-1])[:, 0])
    return (size > 0.3 * size.max(axis=1, keepdims=True)).argmax(axis=1)


def _balanced(wet: np.ndarray, gains: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The sum of (sources, mics, samples), each made as loud as the first while it sounds, then given its gain."""
    if len(wet) > 1:
        levels = np.sqrt(power(wet) / np.maximum(shares, 1e-9)) * (shares > 0)
        gains = gains * np.divide(levels[(levels > 0).argmax()], levels, out=np.zeros_like(levels), where=levels > 0)
        return np.tensordot(gains.astype(np.float32), wet, 1)
    return wet[0] * np.float32(gains[0])
