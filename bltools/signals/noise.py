"""Signal-to-noise ratios, and adding noise to reach them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bltools.errors import InputError

SnrSpec = str | float | Sequence[float]

EMPTY_POWER = 1e-5
"""A clip with no source gets the noise that one of this power would: -50 dB, as from a talker 2.5 m away."""


@dataclass(frozen=True)
class Snr:
    """Decibels: a list of levels, or the two ends of a range."""

    levels: tuple[float, ...]
    is_range: bool = False

    @classmethod
    def parse(cls, spec: SnrSpec, option: str = "--snr") -> "Snr":
        is_range = isinstance(spec, str) and ":" in spec
        parts = spec.replace("−", "-").split(":" if is_range else ",") if isinstance(spec, str) else np.ravel(spec)
        try:
            levels = tuple(float(part) for part in parts)
        except ValueError:
            levels = ()
        is_ordered = not is_range or (len(levels) == 2 and levels[0] <= levels[1] and math.isfinite(levels[0]))
        if not levels or not is_ordered or not all(abs(level) <= 200 or level == math.inf for level in levels):
            raise InputError(f"{option} is '{spec}'; write decibels as 10, as 0,10,20, as 0:30 or as 5:inf")
        return cls(levels, is_range)

    @property
    def copies(self) -> int:
        return 1 if self.is_range else len(self.levels)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """A level for each number in [0, 1). A range up to inf is uniform in the noise's amplitude."""
        if not self.is_range:
            return np.array(self.levels)[(uniform * len(self.levels)).astype(int)]
        low, high = self.levels
        return low - 20 * np.log10(1 - uniform) if high == math.inf else low + (high - low) * uniform


def power(audio: np.ndarray) -> np.ndarray:
    """The mean square of (..., mics, samples), over microphones and time."""
    return np.vecdot(audio, audio).mean(axis=-1, dtype=float) / audio.shape[-1]


def add_noise(
    audio: np.ndarray, noise: np.ndarray, snr: np.ndarray | float, present: np.ndarray | float = math.inf
) -> np.ndarray:
    """Audio (..., mics, samples) with as much of `noise` as takes it from the SNR that is `present` down to `snr`."""
    share, share_present = 10 ** (np.asarray(snr) / -10), 10 ** (np.asarray(present) / -10)
    level = power(audio)
    wanted = np.where(level > 0, level, EMPTY_POWER) / (1 + share_present) * np.maximum(share - share_present, 0)
    gain = np.sqrt(wanted / np.maximum(power(noise), 1e-300)).astype(np.float32)
    return audio + gain[..., None, None] * noise
