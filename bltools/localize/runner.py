"""Running a method over windows, with the channels that work."""

import logging
import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from bltools.errors import InputError
from bltools.localize.estimator import Estimates, Estimator, Method
from bltools.localize.health import DEAD, FAULTS, SOUND, channel_states

log = logging.getLogger(__name__)


class Runner:
    """For one array and sample rate. Messages call the input `name`, and its microphones by their `channels`."""

    def __init__(self, method: Method, mics: np.ndarray, sample_rate: int) -> None:
        if len(mics) < 2:
            raise InputError("a direction needs at least two microphones")
        self.method, self.mics, self.sample_rate = method, mics, sample_rate
        self._estimators = lru_cache(16)(self._build)
        self._told: set[tuple[str, int, int]] = set()
        self._lock = threading.Lock()

    def estimator(self, samples: int, working: np.ndarray | None = None) -> Estimator:
        with self._lock:
            return self._estimators(samples, tuple(np.ones(len(self.mics), bool) if working is None else working))

    def run(self, windows: np.ndarray, name: str, channels: Sequence[int]) -> Estimates:
        """Estimates for (windows, mics, samples)."""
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

    def run_pieces(self, pieces: Iterable[np.ndarray], name: str, channels: Sequence[int]) -> Estimates:
        """The estimate for one long window, from its pieces (mics, samples)."""
        estimator = evidence = None
        for piece in pieces:
            if estimator is None:
                working = self._working(piece[None], name, channels)[0]
                if self._suffices(working):
                    estimator = self.estimator(piece.shape[1], working)
                    evidence = estimator.gather(piece[None, working])
            else:
                _check_finite(piece, name)
                evidence = estimator.merge(evidence, estimator.gather(piece[None, working]))
        return estimator.decide(evidence) if estimator else self._nothing(1)

    def _build(self, samples: int, working: tuple[bool, ...]) -> Estimator:
        return self.method.estimator(self.mics[list(working)], self.sample_rate, samples)

    def _nothing(self, count: int) -> Estimates:
        shape = (count, self.method.sources.most)
        return Estimates(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))

    def _suffices(self, working: np.ndarray) -> bool:
        return bool(working.all() or working.sum() > (1 if self.method.sources.is_auto else self.method.sources.most))

    def _working(self, windows: np.ndarray, name: str, channels: Sequence[int]) -> np.ndarray:
        _check_finite(windows, name)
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


def _check_finite(audio: np.ndarray, name: str) -> None:
    if not np.isfinite(audio).all():
        raise InputError(f"{name} holds NaN or infinite samples")
