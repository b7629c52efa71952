"""The short-time Fourier transform: periodic Hann windows that overlap by half, with no padding."""

from dataclasses import dataclass

import numpy as np

from bltools.errors import InputError

_HALF = np.array([1 / (np.pi * apart * (apart**2 - 1)) ** 2 for apart in range(2, 32)], np.float32)
SIDE_LOBES = np.concatenate([_HALF[::-1], np.zeros(3, np.float32), _HALF])
"""The share of a bin's power that the Hann window leaks into those around it, outside its main lobe."""


@dataclass(frozen=True)
class Stft:
    sample_rate: int
    size: int
    first: int
    stop: int

    @classmethod
    def for_band(cls, sample_rate: int, size: int, low: float, high: float) -> "Stft":
        """From the bin nearest `low` up to the one nearest `high`, which is left out, as is DC."""
        first, stop = (round(hertz * size / sample_rate) for hertz in (low, high))
        first, stop = max(first, 1), min(stop, size // 2 + 1)
        if first >= stop:
            raise InputError(
                f"the band {low:g}:{high:g} Hz holds no bin of a {size}-point FFT at {sample_rate} Hz; "
                "widen --band or raise --nfft"
            )
        return cls(sample_rate, size, first, stop)

    @property
    def frequencies(self) -> np.ndarray:
        return np.arange(self.first, self.stop) * self.sample_rate / self.size

    def frames(self, samples: int) -> int:
        return (samples - self.size) // (self.size // 2) + 1

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """(windows, mics, frames, bins) from (windows, mics, samples)."""
        hann = np.hanning(self.size + 1)[:-1].astype(np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(windows, self.size, axis=2)[:, :, :: self.size // 2]
        out = np.empty((*frames.shape[:3], self.stop - self.first), np.complex64)
        step = max(1, (1 << 16) // frames[0].size)  # pieces that fit the cache
        for start in range(0, len(windows), step):
            # With "ortho", numpy computes float32 in float32, which is several times faster.
            spectra = np.fft.rfft(frames[start : start + step] * hann, norm="ortho")
            out[start : start + step] = spectra[..., self.first : self.stop]
        return out


def filled_bins(power: np.ndarray) -> np.ndarray:
    """Which of (windows, bins) hold more than rounding errors and the window's leakage from stronger bins.

    Leakage has the phase of the frequency that it came from, so whitening it would bias a delay.
    """
    leakage = np.convolve(np.pad(power, ((0, 0), (0, len(SIDE_LOBES)))).ravel(), SIDE_LOBES, "same")
    leakage = leakage.reshape(len(power), -1)[:, : power.shape[1]]
    peak = power.max(axis=1, keepdims=True)
    return power > np.clip(4 * leakage, 1e-9 * peak, 1e-3 * peak)
