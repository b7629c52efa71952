"""The compiled inner loops of the classical methods."""

import numpy as np
from numba import uintp

from bltools.compiling import kernel

compiled = kernel(nogil=True, fastmath=True, error_model="numpy")
inlined = kernel(inline="always")

POWER, MUSIC = range(2)
TILE = 384
"""Directions beamed at a time: few enough to stay in the first-level cache."""

LANES = 32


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
    a_re, a_im, turn_re, turn_im = [np.empty((mics, lags.shape[2]), np.float32) for _ in range(4)]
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
    """(windows, bins, 1, mics): the leading eigenvector of the covariance of each (snapshots, mics), or zeros.

    The small Gram matrix of the snapshots is squared until one direction is left. Bins go innermost, as vector lanes.
    """
    (windows, bins, count, mics), lanes = snapshots.shape, -(-snapshots.shape[1] // LANES) * LANES
    out, rows = np.zeros((windows, bins, 1, mics), np.complex64), np.zeros((count, mics, 2, lanes), np.float32)
    gram, squared = [np.empty((count, count, 2, lanes), np.float32) for _ in range(2)]
    for w in range(windows):
        for f in range(bins):
            for k in range(count):
                for m in range(mics):
                    rows[k, m, 0, f], rows[k, m, 1, f] = snapshots[w, f, k, m].real, snapshots[w, f, k, m].imag
        _unit_gram(rows, gram)
        for _ in range(12):
            purity = _unit_gram(gram, squared)
            gram, squared = squared, gram
            if purity > 0.9995:
                break
        for f in range(bins):
            best, power = 0, np.float32(1e-30)
            for k in range(count):
                best = k if gram[k, k, 0, f] > gram[best, best, 0, f] else best
            for m in range(mics):
                for k in range(count):
                    out[w, f, 0, m] += complex(gram[best, k, 0, f], gram[best, k, 1, f]) * snapshots[w, f, k, m]
                power += out[w, f, 0, m].real ** 2 + out[w, f, 0, m].imag ** 2
            for m in range(mics):
                out[w, f, 0, m] *= np.float32(1) / np.sqrt(power)
    return out


@compiled
def _unit_gram(rows: np.ndarray, out: np.ndarray) -> np.float32:
    """Put rows · rowsᴴ, over its trace, into `out`. Both are (rows, columns, 2, lanes). Gives the least trace but 0."""
    lanes, tiny = uintp(rows.shape[3]), np.float32(1e-30)
    trace, re, im = [np.zeros(rows.shape[3], np.float32) for _ in range(3)]
    for part in rows.reshape(-1, rows.shape[3]):
        for g in range(lanes):
            trace[g] += part[g] ** 2
    scale, least = np.float32(1) / (trace + tiny), np.float32(1)
    for i in range(len(rows)):
        for j in range(i + 1):
            re[:], im[:] = 0, 0
            for k in range(uintp(rows.shape[1])):
                for g in range(lanes):
                    re[g] += rows[i, k, 0, g] * rows[j, k, 0, g] + rows[i, k, 1, g] * rows[j, k, 1, g]
                    im[g] += rows[i, k, 1, g] * rows[j, k, 0, g] - rows[i, k, 0, g] * rows[j, k, 1, g]
            for g in range(lanes):
                out[i, j, 0, g] = out[j, i, 0, g] = re[g] * scale[g]
            for g in range(lanes):
                out[j, i, 1, g], out[i, j, 1, g] = -im[g] * scale[g], im[g] * scale[g]
    for g in range(lanes):
        least = min(least, trace[g]) if trace[g] > tiny else least
    return least
