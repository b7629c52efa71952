"""The compiled inner loops of the simulator.

They share one file because numba notices a change only in the file of the function that it has cached.
Lengths are in points of the delay grid, so that a distance is also a delay. Unsigned indices spare numba
its test for negative ones, which would keep the loops from being vectorised.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uintp
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

from bltools.acoustics.delays import DECIMATOR_TAPS, MARGIN

# Full fast-math would swap the square root for an estimate, which shifts late arrivals.
compiled = njit(cache=True, nogil=True, fastmath={"contract", "nnan", "ninf", "nsz"}, error_model="numpy")

MIC_GROUP = 4
"""Microphones that share one walk through the images: few enough for their grids to stay in the cache."""

BLOCK = 1024
"""Images handled at a time: few enough to stay in the first-level cache."""

FAINTEST = 1e-6
"""An image is left out once the walls have taken 120 dB from it, far below the error of its delay filter."""

HELD_TAPS = DECIMATOR_TAPS // 4
"""Filter taps applied in one pass: few enough to stay in registers."""


@intrinsic
def _add_four(_context: Any, target: Any, at: Any, source: Any, start: Any, gain: Any) -> Any:
    """`target[at : at + 4] += gain * source[start : start + 4]` as one vector operation."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        four = ir.VectorType(ir.FloatType(), 4)

        def address(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, args[k])
            return builder.bitcast(builder.gep(array.data, [args[k + 1]]), four.as_pointer())

        gains = builder.insert_element(four(ir.Undefined), args[4], ir.IntType(32)(0))
        gains = builder.shuffle_vector(gains, gains, ir.VectorType(ir.IntType(32), 4)(None))
        taps = builder.fmul(gains, builder.load(address(2), align=4), flags=["contract"])
        total = builder.fadd(builder.load(address(0), align=4), taps, flags=["contract"])
        builder.store(total, address(0), align=4)
        return context.get_dummy_value()

    return types.void(target, at, source, start, gain), generate


@njit(cache=True)  # too short a call to be worth giving up the interpreter's lock for
def mirror_axis(
    length: float, source: float, centre: float, reflection: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The images of a source along one axis of a box, in order, that lie within `reach` of `centre`.

    `reflection` is (2, bands), for the walls at 0 and at `length`. Gives offsets from the centre,
    gains (bands, images), and -1 for the images that are mirrored, 1 for the others.
    """
    first, last = int((centre - reach) // length), int((centre + reach) // length)
    round_trip = min(max(np.abs(reflection[0] * reflection[1]).max(), FAINTEST), 1 - FAINTEST)
    audible = 2 * int(np.log(FAINTEST) / np.log(round_trip)) + 3
    first, last = max(first, -audible), min(last, audible)
    offsets = np.empty(last - first + 1, np.float32)
    mirrored = np.empty_like(offsets)
    gains = np.empty((reflection.shape[1], len(offsets)), np.float32)
    for i, n in enumerate(range(first, last + 1)):
        offsets[i] = n * length + (length - source if n % 2 else source) - centre
        mirrored[i] = -1 if n % 2 else 1
        high = abs((n + 1) // 2)
        for band in range(len(gains)):
            gain = reflection[0, band] ** (abs(n) - high) * reflection[1, band] ** high
            gains[band, i] = gain if abs(gain) > 1e-9 else 0  # products of smaller gains go subnormal, and slow
    return offsets, gains, mirrored


@compiled
def add_images(
    images: np.ndarray,
    count: int,
    mics: np.ndarray,
    patterns: np.ndarray,
    source_pattern: np.ndarray,
    limit: float,
    table: np.ndarray,
    grid: np.ndarray,
) -> None:
    """Add the first `count` images that arrive before `limit` to `grid` (mics, bands, points), with gain 1 / d.

    The rows of `images` are x, y, z, the signs by which the source is mirrored along each, and a gain for each
    band. A pattern (w, x, y, z) has gain w + (x, y, z) · u toward the unit vector u.
    """
    taps, phases = table.shape[1], np.float32(table.shape[0] - 1)
    flat_table, end = table.reshape(-1), np.float32(limit)
    points, rows = np.empty(count, np.uint32), np.empty(count, np.uint32)
    gains, scaled = np.empty(count, np.float32), np.empty(count, np.float32)
    x, y, z = images[0], images[1], images[2]
    for m in range(len(mics)):
        mx, my, mz = mics[m]
        for i in range(uintp(count)):
            distance = np.sqrt((x[i] - mx) ** 2 + (y[i] - my) ** 2 + (z[i] - mz) ** 2)
            gains[i] = np.float32(1) / distance if distance < end else np.float32(0)
            delay = min(distance, end)
            whole = np.int32(delay)
            points[i] = whole
            rows[i] = np.int32((delay - np.float32(whole)) * phases + np.float32(0.5)) * np.int32(taps)
        if patterns[m, 0] != 1 or source_pattern[0] != 1:
            (w, px, py, pz), (v, sx, sy, sz) = patterns[m], source_pattern
            for i in range(uintp(count)):
                ux, uy, uz = (x[i] - mx) * gains[i], (y[i] - my) * gains[i], (z[i] - mz) * gains[i]
                emitted = v - sx * images[3, i] * ux - sy * images[4, i] * uy - sz * images[5, i] * uz
                gains[i] *= emitted * (w + px * ux + py * uy + pz * uz)
        for band in range(grid.shape[1]):
            walls = images[6 + band]
            for i in range(uintp(count)):
                scaled[i] = gains[i] * walls[i]
            for tap in range(0, taps, 4):
                target, source = grid[m, band, MARGIN + 1 - taps // 2 + tap :], flat_table[tap:]
                for i in range(uintp(count)):
                    _add_four(target, uintp(points[i]), source, uintp(rows[i]), scaled[i])


@compiled
def relative_peaks(gains: np.ndarray) -> np.ndarray:
    """For each image of an axis, its gain in its loudest band, over that of the source itself."""
    peaks = np.array([np.abs(gains[:, i]).max() for i in range(gains.shape[1])])
    return peaks / max(peaks.max(), 1e-30)


@compiled
def add_lattice(
    axes: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...],
    reach: float,
    mics: np.ndarray,
    patterns: np.ndarray,
    source_pattern: np.ndarray,
    limit: float,
    table: np.ndarray,
    grid: np.ndarray,
) -> None:
    """`add_images` for each combination of three `mirror_axis` lists within `reach` of the centre."""
    (xs, x_gains, x_signs), (ys, y_gains, y_signs), (zs, z_gains, z_signs) = axes
    x_peak, y_peak, z_peak = relative_peaks(x_gains), relative_peaks(y_gains), relative_peaks(z_gains)
    bands, nearest = grid.shape[1], int(np.argmin(np.abs(zs)))
    images = np.zeros((6 + bands, BLOCK + len(zs)), np.float32)
    count = 0
    for i in range(len(xs)):
        first, last = nearest, nearest + 1
        for j in range(len(ys)):
            chord, peak = reach**2 - xs[i] ** 2 - ys[j] ** 2, x_peak[i] * y_peak[j]
            if chord < 0 or peak < FAINTEST:
                continue
            # Images get farther and fainter toward both ends of a row, and the ends move little between rows.
            while first > 0 and zs[first - 1] ** 2 <= chord and peak * z_peak[first - 1] >= FAINTEST:
                first -= 1
            while first < nearest and (zs[first] ** 2 > chord or peak * z_peak[first] < FAINTEST):
                first += 1
            while last < len(zs) and zs[last] ** 2 <= chord and peak * z_peak[last] >= FAINTEST:
                last += 1
            while last > nearest + 1 and (zs[last - 1] ** 2 > chord or peak * z_peak[last - 1] < FAINTEST):
                last -= 1
            n, at, k0 = uintp(last - first), uintp(count), uintp(first)
            x, y = xs[i], ys[j]
            for k in range(n):
                images[0, at + k], images[1, at + k], images[2, at + k] = x, y, zs[k0 + k]
            if source_pattern[0] != 1:
                for k in range(n):
                    images[3, at + k], images[4, at + k] = x_signs[i], y_signs[j]
                    images[5, at + k] = z_signs[k0 + k]
            for band in range(bands):
                gain = x_gains[band, i] * y_gains[band, j]
                for k in range(n):
                    images[6 + band, at + k] = gain * z_gains[band, k0 + k]
            count += last - first
            if count >= BLOCK:
                add_images(images, count, mics, patterns, source_pattern, limit, table, grid)
                count = 0
    add_images(images, count, mics, patterns, source_pattern, limit, table, grid)


@compiled
def sum_lattice(
    axes: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...],
    reach: float,
    mics: np.ndarray,
    patterns: np.ndarray,
    source_pattern: np.ndarray,
    limit: float,
    table: np.ndarray,
    decimator: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (mics, bands, samples) by `add_lattice` and `decimate`, a few microphones at a time."""
    for first in range(0, len(mics), MIC_GROUP):
        last = min(first + MIC_GROUP, len(mics))
        grid = empty_grid(out[first:last], decimator)
        add_lattice(axes, reach, mics[first:last], patterns[first:last], source_pattern, limit, table, grid)
        decimate(grid, decimator, out[first:last])


@compiled
def empty_grid(out: np.ndarray, decimator: np.ndarray) -> np.ndarray:
    mics, bands, samples = out.shape
    return np.zeros((mics, bands, (2 if len(decimator) else 1) * samples + 2 * MARGIN), np.float32)


@compiled
def decimate(grids: np.ndarray, taps: np.ndarray, outs: np.ndarray) -> None:
    """Filter doubled grids with `taps`, and keep every second point. With no taps, they are at the sample rate."""
    grid, out = grids.reshape(-1, grids.shape[2]), outs.reshape(-1, outs.shape[2])
    if not len(taps):
        for row in range(len(out)):
            for n in range(out.shape[1]):
                out[row, n] = grid[row, MARGIN + n]
        return
    half = DECIMATOR_TAPS // 2
    phase = np.empty(BLOCK + half, np.float32)
    for row in range(len(out)):
        for start in range(0, out.shape[1], BLOCK):
            target = out[row, start : start + BLOCK]
            target[:] = 0
            for parity in range(2):
                source = grid[row, MARGIN - half + 2 * start + parity :]
                for n in range(uintp(len(target) + half)):
                    phase[n] = source[uintp(2) * n]
                for first in range(0, half, HELD_TAPS):
                    held, shifted = to_fixed_tuple(taps[2 * first + parity :: 2], HELD_TAPS), phase[first:]
                    for n in range(uintp(len(target))):
                        total = target[n]
                        for k in range(uintp(HELD_TAPS)):
                            total += held[k] * shifted[n + k]
                        target[n] = total


@compiled
def biquad(rows: np.ndarray, b: np.ndarray, a: np.ndarray) -> None:
    """Filter each row in place. Two rows go at once, since one alone waits on its own last output."""
    (b0, b1, b2), (a1, a2) = b, -a[1:]
    for row in range(0, len(rows), 2):
        p, q = rows[row], rows[min(row + 1, len(rows) - 1)]
        p_in = p_in1 = p_out = p_out1 = q_in = q_in1 = q_out = q_out1 = 0.0
        for n in range(uintp(rows.shape[1])):
            p_in, p_in1, p_in2 = np.float64(p[n]), p_in, p_in1
            q_in, q_in1, q_in2 = np.float64(q[n]), q_in, q_in1
            p_out, p_out1 = b0 * p_in + b1 * p_in1 + b2 * p_in2 + a2 * p_out1 + a1 * p_out, p_out
            q_out, q_out1 = b0 * q_in + b1 * q_in1 + b2 * q_in2 + a2 * q_out1 + a1 * q_out, q_out
            p[n], q[n] = p_out, q_out


@compiled
def schroeder_time(response: np.ndarray) -> float:
    """T30 in samples: the slope of a line through the backward-summed energy, over the 30 dB past -5 dB."""
    energy = np.empty(len(response))
    total = 0.0
    for n in range(len(response) - 1, -1, -1):
        total += np.float64(response[n]) ** 2
        energy[n] = -total
    first = min(int(np.searchsorted(energy, -total * 10**-0.5)), len(energy) - 1)
    last = int(np.searchsorted(energy, energy[first] * 1e-3))
    if last - first < 3:
        return 1.0
    times = np.arange(first, last, 1 + (last - first) // 400)
    centred = times - times.mean()
    return -6 * (centred**2).sum() / min((centred * np.log10(-energy[times])).sum(), -1e-9)
