"""The compiled inner loops of the simulator.

They share one file because numba notices a change only in the file of the function that it has cached.
Lengths are in points of the delay grid, so that a distance is also a delay. Unsigned indices spare numba
its test for negative ones, which would keep the loops from being vectorised. Python's sum and max stand in for
numpy's, whose compiled forms would make every start import scipy.linalg.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

from bltools.acoustics.delays import DECIMATOR_TAPS, MARGIN
from bltools.compiling import kernel

# Full fast-math would swap the square root for an estimate, which shifts late arrivals.
compiled = kernel(nogil=True, fastmath={"contract", "nnan", "ninf", "nsz"}, error_model="numpy")

brief = kernel(error_model="numpy")  # too short a call to be worth giving up the interpreter's lock for

MIC_GROUP = 4
"""Microphones that share one walk through the images: few enough for their grids to stay in the cache."""

BLOCK = 1024
"""Images handled at a time: few enough to stay in the first-level cache."""

LANES = 8
"""Octave bands lie side by side in memory, so that one vector operation serves them all."""

HELD_TAPS = DECIMATOR_TAPS // 4
"""Filter taps applied in one pass: few enough to stay in registers."""


Axis = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Images along one axis, in order: offsets, gains (images, lanes), their loudest, and -1 if mirrored, else 1."""

Listening = tuple[np.ndarray, np.ndarray, np.ndarray, float]
"""Microphones (mics, 3), their patterns, the source's pattern, and the path length at which listening ends.

A pattern (w, x, y, z) has gain w + (x, y, z) · u toward the unit vector u.
"""

Lattice = tuple[tuple[Axis, Axis, Axis], float, float, float]
"""Three axes and which of their combinations count: within a reach, and either within a second one or loud enough."""


def _vector_operation(width: int, adds: bool) -> Any:
    """`target[at : at + width] = gain * source[start : start + width]`, or `+=`, as one vector operation."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), width)

        def address(k: int) -> Any:
            array = context.make_array(signature.args[k])(context, builder, args[k])
            return builder.bitcast(builder.gep(array.data, [args[k + 1]]), vector.as_pointer())

        gains = builder.insert_element(vector(ir.Undefined), args[4], ir.IntType(32)(0))
        gains = builder.shuffle_vector(gains, gains, ir.VectorType(ir.IntType(32), width)(None))
        scaled = builder.fmul(gains, builder.load(address(2), align=4), flags=["contract"])
        if adds:
            scaled = builder.fadd(builder.load(address(0), align=4), scaled, flags=["contract"])
        builder.store(scaled, address(0), align=4)
        return context.get_dummy_value()

    def operate(_context: Any, target: Any, at: Any, source: Any, start: Any, gain: Any) -> Any:
        return types.void(target, at, source, start, gain), generate

    return intrinsic(operate)


_add_taps, _add_lanes = _vector_operation(4, adds=True), _vector_operation(LANES, adds=True)
_set_lanes = _vector_operation(LANES, adds=False)


@compiled
def _below(rising: np.ndarray, limit: float) -> int:
    count = 0
    for value in rising:
        count += value < limit
    return count


@compiled
def _mirror_axis(
    length: float, source: float, centre: float, reflection: np.ndarray, reach: float, gain: float
) -> Axis:
    """`reflection` is (2, bands), for the walls at 0 and at `length`."""
    first = last = 0
    if max(np.abs(reflection).ravel()):
        round_trip = min(max(max(np.abs(reflection[0] * reflection[1])), 1e-9), 1 - 1e-6)
        audible = 2 * int(np.log(1e-9) / np.log(round_trip)) + 1
        first, last = max(int((centre - reach) // length), -audible), min(int((centre + reach) // length), audible)
    count, bands = last - first + 1, reflection.shape[1]
    offsets, peaks, signs = np.empty(count, np.float32), np.zeros(count, np.float32), np.empty(count, np.float32)
    gains = np.zeros((count, 1 if bands == 1 else LANES), np.float32)
    for i, n in enumerate(range(first, last + 1)):
        offsets[i] = (n * length + (length - source if n % 2 else source) if n else source) - centre
        signs[i] = -1 if n % 2 else 1
        high = abs((n + 1) // 2)
        for band in range(bands):
            walls = reflection[0, band] ** (abs(n) - high) * reflection[1, band] ** high
            gains[i, band] = gain * walls if abs(walls) > 1e-9 else 0  # smaller products go subnormal, and slow
            peaks[i] = max(peaks[i], abs(walls))
    return offsets, gains, peaks, signs


@brief
def lay_out(
    size: np.ndarray,
    reflection: np.ndarray,
    source: np.ndarray,
    source_pattern: np.ndarray,
    mics: np.ndarray,
    patterns: np.ndarray,
    scale: float,
    limit: float,
    is_box: bool,
) -> tuple[tuple[Axis, Axis, Axis], Listening, float]:
    """From metres in the room to grid points, `scale` to the metre, around the array's centre. Also gives the reach.

    A box's axes are put in the order that makes the last one's rows longest. That one has the gain 1 / 4π.
    """
    order = np.argsort(-size) if is_box else np.arange(3)
    moved, turned = np.empty(mics.shape, np.float32), patterns.astype(np.float32)
    emitted, centre = source_pattern.astype(np.float32), [sum(mics[:, k]) / len(mics) for k in range(3)]
    for place, k in enumerate(order):
        emitted[1 + place] = source_pattern[1 + k]
        for m in range(len(mics)):
            moved[m, place], turned[m, 1 + place] = (mics[m, k] - centre[k]) * scale, patterns[m, 1 + k]
    reach = limit + np.sqrt(max([sum(mic**2) for mic in moved]))
    x, y, z = [
        _mirror_axis(size[k] * scale, source[k] * scale, centre[k] * scale, reflection[k], reach, gain)
        for k, gain in zip(order, (1.0, 1.0, scale / (4 * np.pi)))  # noqa: B905 - numba's zip has no `strict`
    ]
    return (x, y, z), (moved, turned, emitted, limit), reach


@compiled
def add_images(
    images: np.ndarray, walls: np.ndarray, count: int, listening: Listening, table: np.ndarray, grid: np.ndarray
) -> None:
    """Add the first `count` images to `grid` (mics, points, lanes), each with gain `walls` (images, lanes) over d.

    The rows of `images` are x, y, z and the signs by which the source is mirrored along each.
    """
    mics, patterns, source_pattern, limit = listening
    taps, phases = table.shape[1], np.float32(table.shape[0] - 1)
    flat_table, flat_walls, end = table.reshape(-1), walls.reshape(-1), np.float32(limit)
    points, rows, gains = np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count, np.float32)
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
        if grid.shape[2] == 1:
            for i in range(uintp(count)):
                gains[i] *= flat_walls[i]
        for tap in range(0, taps, 4):
            target, source = grid[m, MARGIN + 1 - taps // 2 + tap :].reshape(-1), flat_table[tap:]
            if grid.shape[2] == 1:
                for i in range(uintp(count)):
                    _add_taps(target, uintp(points[i]), source, uintp(rows[i]), gains[i])
                continue
            for i in range(uintp(count)):
                point, row, gain = uintp(points[i]), uintp(rows[i]), gains[i]
                for k in range(uintp(4)):
                    _add_lanes(target, (point + k) * uintp(LANES), flat_walls, i * uintp(LANES), gain * source[row + k])


@compiled
def _add_lattice(lattice: Lattice, listening: Listening, table: np.ndarray, grid: np.ndarray) -> None:
    axes, reach, sure, faintest = lattice
    (xs, x_gains, x_peak, x_signs), (ys, y_gains, y_peak, y_signs), (zs, z_gains, z_peak, z_signs) = axes
    lanes, nearest, is_directed = grid.shape[2], _below(zs[:-1] + zs[1:], 0), listening[2][0] != 1
    room = BLOCK + len(zs) + LANES  # rows are written in whole vectors, past their ends
    images, walls = np.zeros((6, room), np.float32), np.empty((room, lanes), np.float32)
    flat_images, flat_walls, plane = images.reshape(-1), walls.reshape(-1), np.empty(lanes, np.float32)
    ones, one = np.ones(LANES, np.float32), np.float32(1)
    long_zs, long_gains = np.concatenate((zs, ones)), np.concatenate((z_gains.reshape(-1), ones))

    def counts(flat: float, peak: float, k: int) -> bool:
        square = flat + zs[k] ** 2
        return square <= reach**2 and (square <= sure**2 or peak * z_peak[k] >= faintest)

    count = 0
    for i in range(len(xs)):
        first, last = nearest, nearest + 1
        for j in range(len(ys)):
            x, y = xs[i], ys[j]
            flat, peak = x * x + y * y, x_peak[i] * y_peak[j]
            if not counts(flat, peak, nearest):
                continue
            # Images get farther and fainter toward both ends of a row, and the ends move little between rows.
            while first > 0 and counts(flat, peak, first - 1):
                first -= 1
            while first < nearest and not counts(flat, peak, first):
                first += 1
            while last < len(zs) and counts(flat, peak, last):
                last += 1
            while last > nearest + 1 and not counts(flat, peak, last - 1):
                last -= 1
            n, at, k0 = uintp(last - first), uintp(count), uintp(first)
            for k in range(0, last - first, LANES):
                _set_lanes(flat_images, count + k, ones, 0, x)
                _set_lanes(flat_images, room + count + k, ones, 0, y)
                _set_lanes(flat_images, 2 * room + count + k, long_zs, first + k, one)
                if lanes == 1:
                    _set_lanes(flat_walls, count + k, long_gains, first + k, x_gains[i, 0] * y_gains[j, 0])
            if is_directed:
                for k in range(n):
                    images[3, at + k], images[4, at + k], images[5, at + k] = x_signs[i], y_signs[j], z_signs[k0 + k]
            if lanes > 1:
                for lane in range(LANES):
                    plane[lane] = x_gains[i, lane] * y_gains[j, lane]
                row = to_fixed_tuple(plane, LANES)
                for k in range(n):
                    _set_lanes(flat_walls, (at + k) * uintp(LANES), long_gains, (k0 + k) * uintp(LANES), one)
                    for lane in range(uintp(LANES)):
                        flat_walls[(at + k) * uintp(LANES) + lane] *= row[lane]
            count += last - first
            if count >= BLOCK:
                add_images(images, walls, count, listening, table, grid)
                count = 0
    add_images(images, walls, count, listening, table, grid)


@compiled
def sum_lattice(
    lattice: Lattice, listening: Listening, table: np.ndarray, decimator: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (mics, bands, samples) with a box's images, a few microphones at a time."""
    mics, patterns, source_pattern, limit = listening
    step = MIC_GROUP if out.shape[1] == 1 else 1
    for first in range(0, len(mics), step):
        last = min(first + step, len(mics))
        grid = empty_grid(out[first:last], decimator)
        _add_lattice(lattice, (mics[first:last], patterns[first:last], source_pattern, limit), table, grid)
        decimate(grid, decimator, out[first:last])


@compiled
def empty_grid(out: np.ndarray, decimator: np.ndarray) -> np.ndarray:
    mics, bands, samples = out.shape
    points = (2 if len(decimator) else 1) * samples + 2 * MARGIN
    return np.zeros((mics, points, 1 if bands == 1 else LANES), np.float32)


@compiled
def decimate(grid: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Filter a doubled grid with `taps`, and keep every second point. With no taps, it is at the sample rate."""
    half, lanes = DECIMATOR_TAPS // 2, grid.shape[2]
    phase = np.empty(BLOCK + half, np.float32)
    for m in range(len(out)):
        points = grid[m].reshape(-1)
        for start in range(0, out.shape[2], BLOCK):
            for band in range(out.shape[1]):
                target = out[m, band, start : start + BLOCK]
                for n in range(len(target)):
                    target[n] = 0 if len(taps) else grid[m, MARGIN + start + n, band]
                for parity in range(2 if len(taps) else 0):
                    source = points[(MARGIN - half + 2 * start + parity) * lanes + band :]
                    for n in range(uintp(len(target) + half)):
                        phase[n] = source[uintp(2) * n] if lanes == 1 else source[uintp(2 * LANES) * n]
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


@brief
def schroeder_time(response: np.ndarray) -> float:
    """T30 in samples: the slope of a line through the backward-summed energy, over the 30 dB past -5 dB."""
    energy = np.empty(len(response))
    total = 0.0
    for n in range(len(response) - 1, -1, -1):
        total += np.float64(response[n]) ** 2
        energy[n] = -total
    first = min(_below(energy, -total * 10**-0.5), len(energy) - 1)
    last = _below(energy, energy[first] * 1e-3)
    if last - first < 3:
        return 1.0
    times = np.arange(first, last, 1 + (last - first) // 400)
    centred = times - (times[0] + times[-1]) / 2
    return -6 * sum(centred**2) / min(sum(centred * np.log10(-energy[times])), -1e-9)
