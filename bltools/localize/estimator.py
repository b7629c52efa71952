"""What every method offers, classical or learnt."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np


@dataclass(frozen=True)
class Estimates:
    """Each (windows, sources), in degrees. Azimuth is NaN for no estimate, elevation where it is not measured."""

    azimuth: np.ndarray
    elevation: np.ndarray
    confidence: np.ndarray


class Estimator(Protocol):
    """A method made ready for one array, sample rate and window length. It may run on several threads at once.

    Gathering is apart from deciding so that a window of any length can be taken a piece at a time.
    """

    def gather(self, windows: np.ndarray) -> Any:
        """The evidence in (windows, mics, samples)."""

    def merge(self, first: Any, second: Any) -> Any:
        """The evidence of two pieces of the same windows."""

    def decide(self, evidence: Any) -> Estimates: ...


class Method(Protocol):
    name: str
    sources: int
    min_confidence: float
    """Below this, a window of a recording gets no estimate unless the user says otherwise."""
    needs_every_mic: bool

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> Estimator: ...
