"""The compiled inner loops of the classical methods."""

import numpy as np
from numba import uintp

from bltools.compiling import kernel

compiled = kernel(nogil=True, fastmath=True, error_model="numpy")
inlined = kernel(inline="always")

POWER, MUSIC = range(2)
TILE = 384
"""Directions beamed at a time: few enough to stay in the first-level cache."""


@compiled
def phasors(lags: np.ndarray, k: int, real: np.ndarray, imaginary: np.ndarray) -> None:
    """exp(2πi · k · lags), by polynomials, which vectorise where sin and cos do not."""
    for g in range(uintp(len(lags))):
        cycles = lags[g] * np.float32(k)
        x = np.float32(np.pi) * (cycles - np.floor(cycles + np.float32(0.5)))  # half the angle
        sin = cos = np.float32(1)
        for term in range(12, 0, -2):
            sin = np.float32(1) - sin * x * x * np.float32(1 / (term * (term + 1)))
            cos = np.float32(1) - cos * x * x * np.float32(1 / (term * (term - 1)))
        sin *= x
        real[g], imaginary[g] = cos * cos - sin * sin, np.float32(2) * sin * cos


@compiled
def scan(
    vectors: np.ndarray, lags: np.ndarray, first: int, kind: int, weights: np.ndarray, normalise: bool
) -> np.ndarray:
    """(windows, directions): the weighted sum over bins of a beam's power, or of MUSIC's 1 / (mics - power).

    `vectors` is (windows, bins, vectors, mics), and bins start at `first`. In bin k the steering vector is
    exp(2πi · k · lags), with `lags` (windows or 1, mics, directions). It is turned from bin to bin, once for all the
    windows that share it, so no table is ever built. With `normalise`, each of `weights` (windows, bins) is first
    divided, in place, by its bin's peak.
    """
    (windows, bins, _, mics), n = vectors.shape, uintp(lags.shape[2])
    scores, sharing = np.zeros((windows, lags.shape[2]), np.float32), windows // len(lags)
    a_re, a_im, turn_re, turn_im = np.empty((4, mics, lags.shape[2]), np.float32)
    row, beam = np.empty(lags.shape[2], np.float32), np.empty((2, TILE), np.float32)
    for group in range(len(lags)):
        for m in range(mics):
            phasors(lags[group, m], 1, turn_re[m], turn_im[m])
        for f in range(bins):
            for m in range(mics):
                if f % 32 == 0:  # afresh, before rounding errors add up
                    phasors(lags[group, m], first + f, a_re[m], a_im[m])
                    continue
                for g in range(n):
                    re, im = a_re[m, g], a_im[m, g]
                    a_re[m, g] = re * turn_re[m, g] - im * turn_im[m, g]
                    a_im[m, g] = re * turn_im[m, g] + im * turn_re[m, g]
            for w in range(group * sharing, (group + 1) * sharing):
                _beam_power(vectors, w, f, a_re, a_im, beam, row)
                if kind == MUSIC:
                    peak = np.float32(0)
                    for g in range(n):
                        row[g] = np.float32(1) / max(np.float32(mics) - row[g], np.float32(1e-5 * mics))
                        peak = max(peak, row[g])
                    weights[w, f] /= peak if normalise else np.float32(1)
                weight = weights[w, f]
                for g in range(n):
                    scores[w, g] += weight * row[g]
    return scores


@inlined
def _beam_power(
    vectors: np.ndarray, w: int, f: int, a_re: np.ndarray, a_im: np.ndarray, beam: np.ndarray, power: np.ndarray
) -> None:
    """The sum of |aᴴv|² over one bin's vectors v. Two microphones at a time halve the traffic to memory."""
    mics, zero = vectors.shape[3], np.float32(0)
    for start in range(0, len(power), TILE):
        n, at = uintp(min(TILE, len(power) - start)), uintp(start)
        for k in range(vectors.shape[2]):
            u = vectors[w, f, k, 0] if mics % 2 else np.complex64(0)
            for g in range(n):
                beam[0, g] = a_re[0, at + g] * u.real + a_im[0, at + g] * u.imag
                beam[1, g] = a_re[0, at + g] * u.imag - a_im[0, at + g] * u.real
            for m in range(mics % 2, mics, 2):
                u, v = vectors[w, f, k, m], vectors[w, f, k, m + 1]
                for g in range(n):
                    re, im, next_re, next_im = (
                        a_re[m, at + g],
                        a_im[m, at + g],
                        a_re[m + 1, at + g],
                        a_im[m + 1, at + g],
                    )
                    beam[0, g] += re * u.real + im * u.imag + next_re * v.real + next_im * v.imag
                    beam[1, g] += re * u.imag - im * u.real + next_re * v.imag - next_im * v.real
            for g in range(n):
                power[at + g] = (power[at + g] if k else zero) + beam[0, g] ** 2 + beam[1, g] ** 2


@compiled
def leading_vectors(snapshots: np.ndarray) -> np.ndarray:
    """(..., 1, mics): the leading eigenvector of the covariance of each (..., snapshots, mics), or zeros.

    The small Gram matrix of the snapshots is squared until one direction is left.
    """
    count, mics = snapshots.shape[-2:]
    flat = snapshots.reshape(-1, count, mics)
    out = np.zeros((len(flat), mics), np.complex64)
    gram, squared = np.empty((2, count, count), np.complex64)
    for b in range(len(flat)):
        trace = _gram(flat[b], gram)
        if trace <= 0:
            continue
        for _ in range(12):
            gram *= np.float32(1) / trace
            trace = _gram(gram, squared)
            gram, squared = squared, gram
            if trace > 0.9995:
                break
        best = 0
        for k in range(count):
            if gram[k, k].real > gram[best, best].real:
                best = k
        for k in range(count):
            for m in range(mics):
                out[b, m] += gram[best, k] * flat[b, k, m]
        out[b] *= np.float32(1) / np.sqrt(_gram(out[b : b + 1], squared))
    return out.reshape((*snapshots.shape[:-2], 1, mics))


@compiled
def _gram(rows: np.ndarray, out: np.ndarray) -> np.float32:
    """Put rows · rowsᴴ into `out`, and give its trace."""
    trace = np.float32(0)
    for i in range(len(rows)):
        for j in range(i + 1):
            total = np.complex64(0)
            for k in range(uintp(rows.shape[1])):
                total += rows[i, k] * rows[j, k].conjugate()
            out[i, j], out[j, i] = total, total.conjugate()
        trace += out[i, i].real
    return trace
