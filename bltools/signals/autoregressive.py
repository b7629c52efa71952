"""Speech-like sound: a block-stationary autoregressive process, with new formants in each block."""

import numpy as np
from numba import njit

RATE = 16000
BLOCK = 400
FORMANTS = np.array([(250, 850), (850, 2300), (2000, 3100), (3100, 4200), (4200, 7000)])
"""The range of each, in hertz."""


def speech_like(generator: np.random.Generator, samples: int) -> np.ndarray:
    """So many samples at RATE. Formants and level wander, at about the pace of syllables."""
    blocks = samples // BLOCK + 2
    walk = generator.random((blocks // 4 + 2, len(FORMANTS) + 2))
    wander = np.array([np.interp(np.arange(blocks) / 4, np.arange(len(walk)), column) for column in walk.T]).T
    hertz = FORMANTS[:, 0] + np.ptp(FORMANTS, axis=1) * wander[:, 2:]
    poles = np.exp((2j * hertz - (60 + 0.08 * hertz)) * np.pi / RATE)
    polynomials = np.zeros((blocks, 2 * len(FORMANTS) + 2), complex)
    polynomials[:, 0] = 1
    for pole in [0.97 * wander[:, 1] ** 0.3, *poles.T, *poles.conj().T]:  # the first tilts the spectrum
        polynomials[:, 1:] -= pole[:, None] * polynomials[:, :-1]
    power = (np.abs(np.fft.rfft(polynomials.real, 512)) ** -2).mean(axis=1)
    gains = 10 ** (wander[:, 0] - 0.7) / np.sqrt(power)
    excitation = generator.standard_normal((blocks, BLOCK), np.float32) * gains[:, None]
    start = generator.integers(BLOCK // 2, BLOCK)
    return all_pole(excitation, np.ascontiguousarray(polynomials.real))[start : start + samples].astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def all_pole(excitation: np.ndarray, polynomials: np.ndarray) -> np.ndarray:
    """Filter each block of (blocks, samples) by 1 / its polynomial, carrying the output on from the last."""
    (blocks, length), order = excitation.shape, polynomials.shape[1] - 1
    out = np.zeros(order + blocks * length)
    for block in range(blocks):
        weights = polynomials[block, :0:-1].copy()
        for n in range(length):
            past = out[block * length + n :]
            value = excitation[block, n]
            for k in range(order):
                value -= weights[k] * past[k]
            past[order] = value
    return out[order:]
