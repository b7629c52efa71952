"""What every method offers, classical or learnt."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bltools.errors import InputError, within

AUTO_SOURCES = 4


@dataclass(frozen=True)
class Estimates:
    """Each (windows, sources), in degrees. Azimuth is NaN for no estimate, elevation where it is not measured."""

    azimuth: np.ndarray
    elevation: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Sources:
    """So many sources, or with `is_auto` as many as there are, up to that."""

    most: int = 1
    is_auto: bool = False

    @classmethod
    def parse(cls, sources: int | str) -> "Sources":
        if str(sources).lower() == "auto":
            return cls(AUTO_SOURCES, True)
        if not str(sources).isdecimal():
            raise InputError(f"--sources is '{sources}'; give a number or auto")
        within("--sources", int(sources), 1, 8)
        return cls(int(sources))

    def __str__(self) -> str:
        return "auto" if self.is_auto else str(self.most)


ONE_SOURCE = Sources()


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
    sources: Sources
    min_confidence: float
    """Below this, a window of a recording gets no estimate unless the user says otherwise."""
    needs_every_mic: bool

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> Estimator: ...
