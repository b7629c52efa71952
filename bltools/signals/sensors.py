"""What imperfect microphones do to a clip."""

import numpy as np

from bltools.errors import within
from bltools.signals.convolution import fast_size


def check_mismatch(gain_error: float, phase_error: float) -> None:
    within("--gain-error", gain_error, 0, 20, " dB")
    within("--phase-error", phase_error, 0, 180, " degrees")


def mismatch(audio: np.ndarray, decibels: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Give each channel of (mics, samples) its own gain, and its own phase shift at all frequencies."""
    gains = (10 ** (decibels / 20)).astype(np.float32)[:, None]
    if not degrees.any():
        return audio * gains
    samples = audio.shape[1]
    size = fast_size(samples + min(samples, 2048))  # so that the clip's end does not wrap into its start
    spectra = np.fft.rfft(audio, size, norm="ortho") * (gains * np.exp(1j * np.radians(degrees, dtype="f4"))[:, None])
    return np.fft.irfft(spectra, size, norm="ortho")[:, :samples]


def clipped(audio: np.ndarray, decibels: float) -> np.ndarray:
    """Cut off all channels of (..., mics, samples) at one level, so many decibels below the clip's peak."""
    limit = np.abs(audio).max(axis=(-2, -1), keepdims=True) * 10 ** (-decibels / 20)
    return audio.clip(-limit, limit)
