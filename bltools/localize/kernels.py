"""The compiled inner loops of the classical methods."""

import numpy as np
from numba import njit, uintp

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

POWER, MUSIC = range(2)
TILE = 192
"""Directions steered at a time: few enough for their phasors to stay in the first-level cache."""


@compiled
def phasors(cycles: np.ndarray, real: np.ndarray, imaginary: np.ndarray) -> None:
    """exp(2πi · cycles), by polynomials, which vectorise where sin and cos do not."""
    for g in range(uintp(len(cycles))):
        x = np.float32(np.pi) * (cycles[g] - np.floor(cycles[g] + np.float32(0.5)))  # half the angle
        sin = cos = np.float32(1)
        for k in range(6, 0, -1):
            sin = np.float32(1) - sin * x * x * np.float32(1 / (2 * k * (2 * k + 1)))
            cos = np.float32(1) - cos * x * x * np.float32(1 / (2 * k * (2 * k - 1)))
        sin *= x
        real[g], imaginary[g] = cos * cos - sin * sin, np.float32(2) * sin * cos


@compiled
def steer(vectors: np.ndarray, lags: np.ndarray, first: int, power: np.ndarray) -> None:
    """Fill `power` (bins, directions) with the sum of |aᴴv|² over each bin's vectors v (bins, vectors, mics).

    In bin k the steering vector a is exp(2πi · k · lags), with `lags` (mics, directions), and bins start at
    `first`. It is turned from bin to bin, so no table of them is ever built.
    """
    bins, count, mics = vectors.shape
    a_re, a_im, turn_re, turn_im = np.empty((4, mics, TILE), np.float32)
    beam_re, beam_im = np.empty((2, TILE), np.float32)
    for start in range(0, lags.shape[1], TILE):
        tile = lags[:, start : start + TILE]
        n = uintp(tile.shape[1])
        for m in range(mics):
            phasors(tile[m], turn_re[m], turn_im[m])
        for f in range(bins):
            for m in range(mics):
                if f % 32 == 0:  # afresh, before rounding errors add up
                    phasors(tile[m] * np.float32(first + f), a_re[m], a_im[m])
                    continue
                for g in range(n):
                    re, im = a_re[m, g], a_im[m, g]
                    a_re[m, g] = re * turn_re[m, g] - im * turn_im[m, g]
                    a_im[m, g] = re * turn_im[m, g] + im * turn_re[m, g]
            total = power[f, start:]
            total[:n] = 0
            for k in range(count):
                beam_re[:n], beam_im[:n] = 0, 0
                for m in range(mics):
                    re, im = vectors[f, k, m].real, vectors[f, k, m].imag
                    for g in range(n):
                        beam_re[g] += a_re[m, g] * re + a_im[m, g] * im
                        beam_im[g] += a_re[m, g] * im - a_im[m, g] * re
                for g in range(n):
                    total[g] += beam_re[g] ** 2 + beam_im[g] ** 2


@compiled
def scan(
    vectors: np.ndarray, lags: np.ndarray, first: int, kind: int, weights: np.ndarray, normalise: bool
) -> np.ndarray:
    """(windows, directions): the weighted sum over bins of `steer`'s power, or of MUSIC's 1 / (mics - power).

    `lags` is (windows or 1, mics, directions). With `normalise`, each of `weights` (windows, bins) is first
    divided, in place, by its bin's peak.
    """
    windows, bins, _, mics = vectors.shape
    scores = np.zeros((windows, lags.shape[2]), np.float32)
    power = np.empty((bins, lags.shape[2]), np.float32)
    for w in range(windows):
        steer(vectors[w], lags[min(w, len(lags) - 1)], first, power)
        for f in range(bins):
            row, peak = power[f], np.float32(0)
            if kind == MUSIC:
                for g in range(uintp(len(row))):
                    row[g] = np.float32(1) / max(np.float32(mics) - row[g], np.float32(1e-5 * mics))
                    peak = max(peak, row[g])
            if normalise:
                weights[w, f] /= peak
            weight = weights[w, f]
            for g in range(uintp(len(row))):
                scores[w, g] += weight * row[g]
    return scores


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
