"""Block-stationary autoregressive processes: with made-up formants, or fitted to real sound."""

import numpy as np

from bltools.compiling import kernel

RATE = 16000
BLOCK = 400
ORDER = 16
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
    sound = excite(polynomials.real, gains, generator)
    return sound[generator.integers(BLOCK // 2, BLOCK) :][:samples]


def excite(polynomials: np.ndarray, gains: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Gaussian noise through each block's gain and 1 / its polynomial."""
    excitation = generator.standard_normal((len(gains), BLOCK), np.float32) * gains[:, None].astype(float)
    return all_pole(excitation, np.ascontiguousarray(polynomials, float)).astype(np.float32)


def fit(audio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Polynomials (..., blocks, ORDER + 1) and gains for (..., blocks × BLOCK), by the autocorrelation method."""
    taper = np.hanning(BLOCK)
    spectra = np.fft.rfft(audio.reshape(*audio.shape[:-1], -1, BLOCK) * taper, BLOCK + 2 * ORDER)
    lags = np.fft.irfft(np.abs(spectra) ** 2)[..., : ORDER + 1] / (taper @ taper)
    lags[..., 0] += 1e-6 * lags[..., 0] + 1e-14  # keeps the filter stable for a pure tone, and for silence
    toeplitz = lags[..., np.abs(np.arange(ORDER)[:, None] - np.arange(ORDER))]
    tail = np.linalg.solve(toeplitz, -lags[..., 1:, None])[..., 0]
    polynomials = np.concatenate([np.ones_like(tail[..., :1]), tail], axis=-1)
    return polynomials, np.sqrt(np.vecdot(polynomials, lags))


@kernel(nogil=True, fastmath=True)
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
