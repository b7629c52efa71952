"""A diffuse field: sound that comes from all directions alike."""

import numpy as np
from scipy import fft, special

from bltools.geometry.arrays import spacings


def coherence(mics: np.ndarray, wavenumbers: np.ndarray, patterns: np.ndarray | None = None) -> np.ndarray:
    """(wavenumbers, mics, mics): sin(kd) / kd, or its extension to first-order microphones."""
    apart = spacings(mics)
    kd = wavenumbers[:, None, None] * apart
    if patterns is None or (patterns[:, 0] == 1).all():
        return np.sinc(kd / np.pi)
    kd = np.maximum(kd, 1e-6)
    j0, j1, j2 = (special.spherical_jn(order, kd) for order in range(3))
    omni, dipole = patterns[:, 0], patterns[:, 1:]
    axis = (mics[:, None] - mics) / np.maximum(apart, 1e-12)[..., None]
    first, second = np.einsum("ak,abk->ab", dipole, axis), np.einsum("bk,abk->ab", dipole, axis)
    mixed = 1j * (omni[:, None] * second + first * omni) * j1
    return np.outer(omni, omni) * j0 + mixed + dipole @ dipole.T * j1 / kd - first * second * j2


class DiffuseField:
    """Turns independent signals of equal power into what an array hears of a diffuse field of that power."""

    def __init__(
        self, mics: np.ndarray, sample_rate: int, sound_speed: float, patterns: np.ndarray | None = None
    ) -> None:
        # One matrix serves each stretch of frequencies over which kd changes by a twentieth of a radian.
        top = np.pi * sample_rate / sound_speed
        count = int(np.clip(top * spacings(mics).max() / 0.05, 16, min(4096, 4e6 / len(mics) ** 2)))
        values, vectors = np.linalg.eigh(coherence(mics, (np.arange(count) + 0.5) / count * top, patterns))
        # The symmetric root is smooth over frequency, so it does not smear a signal in time.
        root = vectors * np.sqrt(np.maximum(values, 0))[:, None] @ vectors.conj().swapaxes(1, 2)
        self.mixing = root.astype(np.complex64)

    def noise(self, generator: np.random.Generator, samples: int, slope: float = 0) -> np.ndarray:
        """(mics, samples): white and of unit power, or falling by `slope` dB an octave over the top seven octaves.

        The transform makes its uniform draws Gaussian.
        """
        size = fft.next_fast_len(samples, real=True)
        parts = generator.random((self.mixing.shape[1], size // 2 + 1, 2), dtype=np.float32)
        parts -= 0.5
        parts *= np.sqrt(6 * size, dtype=np.float32)
        if slope:
            parts *= np.linspace(0, 128, parts.shape[1], dtype=np.float32).clip(min=1)[:, None] ** (-slope / 6.02)
        return fft.irfft(self._mix(parts.view(np.complex64)[..., 0]), size)[:, :samples]

    def spread(self, signals: np.ndarray) -> np.ndarray:
        """(mics, samples) from as many independent signals."""
        return fft.irfft(self._mix(fft.rfft(signals)), signals.shape[1])

    def _mix(self, spectra: np.ndarray) -> np.ndarray:
        count, (mics, bins) = len(self.mixing), spectra.shape
        width = max(1, bins // count)
        groups = bins // width
        mixing = self.mixing[((np.arange(groups) + 0.5) * width * count / bins).astype(int)]
        mixed = np.empty_like(spectra)
        source, target = (a[:, : groups * width].reshape(mics, groups, width).swapaxes(0, 1) for a in (spectra, mixed))
        np.matmul(mixing, source, out=target)
        mixed[:, groups * width :] = self.mixing[-1] @ spectra[:, groups * width :]
        return mixed
