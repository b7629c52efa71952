"""Running a method over windows, with the channels that work."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np

from bltools.errors import InputError
from bltools.localize.estimator import Estimates, Estimator, Method
from bltools.localize.health import DEAD, FAULTS, SOUND, channel_states
from bltools.localize.windows import PIECE_SECONDS
from bltools.storage.files import check_finite

log = logging.getLogger(__name__)

Piece = tuple[tuple[int, np.ndarray], Any]
"""The arguments of a long window's estimator, and some of its audio or the evidence in that."""


class Runner:
    """For one array and sample rate. Messages call the input `name`, and its microphones by their `channels`."""

    def __init__(self, method: Method, mics: np.ndarray, sample_rate: int) -> None:
        if len(mics) < 2:
            raise InputError("a direction needs at least two microphones")
        self.method, self.mics, self.sample_rate = method, mics, sample_rate
        self._estimators = lru_cache(16)(self._build)
        self._told: set[tuple[str, int, int]] = set()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.method, self.mics, self.sample_rate)

    def estimator(self, samples: int, working: np.ndarray | None = None) -> Estimator:
        with self._lock:
            return self._estimators(samples, tuple(np.ones(len(self.mics), bool) if working is None else working))

    def run(self, windows: np.ndarray, name: str, channels: Sequence[int]) -> Estimates:
        """Estimates for (windows, mics, samples)."""
        count = round(windows.shape[2] / (PIECE_SECONDS * self.sample_rate))
        if count > 1:
            plans = (self.plan(np.array_split(window, count, axis=1), name, channels) for window in windows)
            each = [asdict(self.conclude(map(self.gather, plan))) for plan in plans]
            return Estimates(**{key: np.concatenate([one[key] for one in each]) for key in each[0]})
        result = self._nothing(len(windows))
        sets, which = np.unique(self._working(windows, name, channels), axis=0, return_inverse=True)
        for index, working in enumerate(sets):
            if self._suffices(working):
                rows, estimator = which.ravel() == index, self.estimator(windows.shape[2], working)
                part = windows if rows.all() and working.all() else windows[rows][:, working]
                found = estimator.decide(estimator.gather(part))
                result.azimuth[rows], result.elevation[rows] = found.azimuth, found.elevation
                result.confidence[rows] = found.confidence
        return result

    def plan(self, pieces: Iterable[np.ndarray], name: str, channels: Sequence[int]) -> Iterator[Piece]:
        """The pieces (mics, samples) of one long window, from the first that has enough channels on, with those."""
        setting = None
        for audio in pieces:
            if setting:
                check_finite(audio, name)
            elif self._suffices(working := self._working(audio[None], name, channels)[0]):
                setting = audio.shape[1], working
            if setting:
                yield setting, audio[None, setting[1]]

    def gather(self, piece: Piece) -> Piece:
        setting, audio = piece
        return setting, self.estimator(*setting).gather(audio)

    def conclude(self, gathered: Iterable[Piece]) -> Estimates:
        """The estimate for one long window."""
        estimator = whole = None
        for setting, evidence in gathered:
            estimator = self.estimator(*setting)
            whole = evidence if whole is None else estimator.merge(whole, evidence)
        return estimator.decide(whole) if estimator else self._nothing(1)

    def _build(self, samples: int, working: tuple[bool, ...]) -> Estimator:
        return self.method.estimator(self.mics[list(working)], self.sample_rate, samples)

    def _nothing(self, count: int) -> Estimates:
        shape = (count, self.method.sources.most)
        return Estimates(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))

    def _suffices(self, working: np.ndarray) -> bool:
        return bool(working.all() or working.sum() > (1 if self.method.sources.is_auto else self.method.sources.most))

    def _working(self, windows: np.ndarray, name: str, channels: Sequence[int]) -> np.ndarray:
        check_finite(windows, name)
        states = channel_states(windows)
        sounding = (states != DEAD).any(axis=1)
        if self.method.needs_every_mic:
            for mic in np.flatnonzero((states[sounding] == DEAD).all(axis=0) & sounding.any()).tolist():
                raise InputError(
                    f"{name}: channel {channels[mic]} is dead, and this model needs every microphone; "
                    "use bl baseline, or bl infer without --model"
                )
            return np.repeat(sounding[:, None], len(self.mics), axis=1)
        for state, fault in FAULTS.items():
            for mic in np.flatnonzero((states[sounding] == state).any(axis=0)).tolist():
                with self._lock:
                    if (name, mic, state) not in self._told:
                        self._told.add((name, mic, state))
                        log.warning("%s: channel %d is %s, and is left out where it is", name, channels[mic], fault)
        return states == SOUND
