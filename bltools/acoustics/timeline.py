"""What changes during a record: where its sources and array go, and when the sources sound."""

import math

import numpy as np

from bltools.acoustics.sampler import Sampler
from bltools.acoustics.scene import Motion, Mover, SourceSpec
from bltools.acoustics.site import Site

KEEP_CLEAR = 0.8
"""A random path keeps so many metres from the array, seen from above, unless it starts within twice that."""

OPEN_REACH = 3.0
MOST_TURNS = 2000
USUAL_HORIZON = 120.0
"""Turns are drawn up to `stop`, to the end of the motion, or else for so many seconds."""


def path(
    spec: Mover,
    start: np.ndarray,
    sampler: Sampler,
    motion: Motion,
    site: Site,
    margin: float,
    avoid: np.ndarray | None,
) -> np.ndarray:
    """(records, points, 3) from `start` (records, 3). A random one is level, and goes around the points `avoid`."""
    times = motion.times
    if spec.path is None:
        return np.repeat(start[:, None], len(times), axis=1)
    if spec.path != "random":
        corners = np.array(spec.path)
        whole = np.full(len(start), np.linalg.norm(np.diff(corners, axis=0), axis=1).sum() / motion.duration)
        speeds = sampler.number(spec.speed, "speed") if spec.given("speed") else whole
        return np.stack([_along(corners, speed * times) for speed in speeds])

    paths, speeds = np.repeat(start[:, None], len(times), axis=1), sampler.number(spec.speed, "speed")
    for row, (size, speed) in enumerate(zip(site.size, speeds, strict=True)):
        first = start[row, :2]
        low, high = site.origin[:2] + margin + 1e-3, site.origin[:2] + size[:2] - margin - 1e-3
        if np.isinf(size[0]):
            low, high = first - OPEN_REACH, first + OPEN_REACH
        low, high = np.minimum(low, first), np.maximum(high, first)
        curve = _wander(first, low, high, speed * times[-1], sampler.draws.generator(row, "path"))
        if avoid is not None:
            curve = _around(curve, avoid[row, :2]).clip(low, high)
        paths[row, :, :2] = _along(curve, speed * times)
    return paths


def turns(spec: SourceSpec, sampler: Sampler, horizon: float | None) -> np.ndarray:
    """(records, turns, 2): when a source starts and stops sounding."""
    start = sampler.number(spec.start, "start")[:, None]
    stop = sampler.number(spec.stop, "stop")[:, None] if spec.stop else np.full_like(start, np.inf)
    if spec.talk is None:
        return np.stack([start, np.maximum(start, stop)], axis=2)
    until = spec.stop.high if spec.stop else horizon or USUAL_HORIZON
    count = min(MOST_TURNS, max(1, math.ceil((until - spec.start.low) / (spec.talk.low + spec.pause.low))))
    lengths = []
    for name, quantity in (("talk", spec.talk), ("pause", spec.pause)):
        each = Sampler(sampler.draws.several(count), (sampler.draws.several(count).bits(name) >> 32).astype(int))
        lengths.append(each.number(quantity, name))
    starts = np.cumsum(np.hstack([start, np.add(*lengths)[:, :-1]]), axis=1)
    return np.minimum(np.stack([starts, starts + lengths[0]], axis=2), stop[..., None])


def _wander(
    first: np.ndarray, low: np.ndarray, high: np.ndarray, metres: float, generator: np.random.Generator
) -> np.ndarray:
    """(points, 2) within a rectangle: each coordinate swings from wall to wall, at a pace that itself swings."""
    middle, half = (low + high) / 2, np.maximum((high - low) / 2, 1e-3)
    way = np.arange(0, 4 * metres + 1, 0.01)[:, None]
    pace, (beat, offset) = (
        generator.uniform(0.5, 1, 2) * generator.choice([-1, 1], 2),
        generator.uniform(0.3, 1, (2, 2)),
    )
    drift = pace * (way + 0.6 / beat * (np.sin(beat * way + 9 * offset) - np.sin(9 * offset)))
    return middle + half * np.sin(np.arcsin(((first - middle) / half).clip(-1, 1)) + drift / half)


def _around(curve: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Bends the curve smoothly, but leaves its start."""
    offsets = (curve - centre) @ [1, 1j]
    radius = np.abs(offsets)
    clear = max(1e-9, min(KEEP_CLEAR, radius[0] / 2))
    # More points, evenly in angle, so that the way past the very centre is an arc and not a chord.
    knots, finer = np.arange(len(curve)), np.arange(0, len(curve) - 1, 0.125)
    radius, angle = (np.interp(finer, knots, x) for x in (radius, np.unwrap(np.angle(offsets))))
    radius = np.where(radius < 2 * clear, clear + radius**2 / (4 * clear), radius)
    return centre + radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)


def _along(points: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """The places so far along the line through these points. Past its end, that is the last point."""
    way = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))])
    return np.stack([np.interp(metres, way, axis) for axis in points.T], axis=1)
