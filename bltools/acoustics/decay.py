"""How energy decays in a box, by formula.

Images fill space evenly, and those in direction u have lost exp(-k · |u|) for each metre, where k is
`Room.loss`. The mean over directions is no single exponential: rays along the slowest axis outlast the rest.
"""

from functools import cache

import numpy as np

from bltools.acoustics.room import Room

SIXTY_DB = 6 * np.log(10)
_DEPTHS = np.geomspace(0.1, 3000, 40)


@cache
def _square() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gauss-Legendre points of the unit square, with weights. They crowd toward the edges, as slow rays do."""
    nodes, weights = np.polynomial.legendre.leggauss(14)
    u, v = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2)
    return u.ravel(), v.ravel(), np.outer(weights, weights).ravel() / 4


@cache
def octant() -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors with no negative part, and weights that average over them."""
    u, v, weights = _square()
    up, around = u * np.pi / 2, v * np.pi / 2
    vectors = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], axis=1)
    return vectors, weights * np.cos(up) / (weights @ np.cos(up))


def arrivals(room: Room, metres: np.ndarray, share: np.ndarray | float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """The summed energy and the summed amplitude of the images at each distance, for each metre of it.

    Both are (bands, metres), and count a `share` of each `octant` direction.
    """
    vectors, weights = octant()
    left = np.exp((room.loss @ vectors.T / -2)[:, None] * metres[:, None])
    amplitude = (left * share) @ weights * metres / room.volume
    return (left**2 * share) @ weights / (4 * np.pi * room.volume), amplitude * (not room.negative)


def reverberation_time(room: Room, band: int | slice = slice(None)) -> float:
    """In the slowest of these bands, twice the time in which the backward-summed energy falls from -5 to -35 dB."""
    vectors, weights = octant()
    rates = room.loss @ vectors.T + (0 if room.air is None else room.air[:, None]) + 1e-9
    times = []
    for rate in np.atleast_2d(rates[band if len(rates) > 1 else 0]):
        metres = _DEPTHS / (rate @ weights)
        drop = -np.log10(np.exp(-np.outer(metres, rate)) @ (weights / rate) / (weights @ (1 / rate)) + 1e-300)
        start, end = np.interp([0.5, 3.5], drop, metres)
        times.append(2 * (end - start) / room.sound_speed)
    return max(times)


def rough_time(room: Room) -> float:
    """Near `reverberation_time` for walls that leave 1 / e, and far quicker: from the slope half-way down."""
    vectors, weights = octant()
    rates = vectors @ (1 / room.box)
    left = weights * np.exp(-5.5 * rates / (rates @ weights))
    return SIXTY_DB * (left @ (1 / rates)) / (left.sum() * room.sound_speed)


def sabine_product(room: Room) -> float:
    """Reverberation time times absorption, in Sabine's formula: 24 ln(10) V / (c S)."""
    return 2 * SIXTY_DB / (room.sound_speed * (1 / room.box).sum())


def lehmann_absorption(room: Room, rt60: float) -> float:
    """Lehmann and Johansson's: their predicted decay curve of the image model crosses -60 dB at `rt60`."""
    u, v, weights = _square()
    slow, middle, fast = np.sort(1 / room.box)
    walls_per_metre = u * slow + (1 - u) * (v * middle + (1 - v) * fast)
    start, end = 1.4 * room.box.mean(), rt60 * room.sound_speed + room.box.mean()
    steps = np.geomspace(1, 1000, 200)

    def remaining(exponent: float, metres: float) -> float:
        # Power goes as 1 / r, so equal steps in log r weigh the same.
        return np.trapezoid(np.exp(-exponent * np.outer(metres * steps, walls_per_metre)) @ weights)

    exponent = sabine_product(room) / rt60
    for _ in range(8):
        exponent *= SIXTY_DB / np.log(remaining(exponent, start) / remaining(exponent, end))
    return -np.expm1(-exponent)
