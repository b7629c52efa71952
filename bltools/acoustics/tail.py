"""Shaped diffuse noise that stands in for images too many to sum."""

import numpy as np

from bltools.acoustics import decay
from bltools.acoustics.images import plan_order
from bltools.acoustics.room import Placement, Room, Sampling


def add(room: Room, placement: Placement, sampling: Sampling, noise: np.ndarray, parts: np.ndarray) -> None:
    """Add `noise` (mics, samples), with the power and the mean of the missing images, to the end of `parts`."""
    start, step = sampling.samples - noise.shape[1], room.sound_speed / sampling.sample_rate
    matched = slice(int(0.7 * start), start - 16)
    knots = np.concatenate(
        [np.linspace(matched.start, start, 8, endpoint=False), np.geomspace(start, sampling.samples, 48)]
    )
    share: np.ndarray | float = 1.0
    if room.corners is not None:
        orders = np.outer(knots * step, decay.octant()[0][:, :2].sum(axis=1) / room.box[0])
        share = np.clip(orders - plan_order(room), 1e-6, 1)
    power, mean = (step * x for x in decay.arrivals(room, knots * step, share))
    power *= _diffuse_power(placement.source_pattern)

    if room.corners is None and matched.stop - matched.start > 64:
        # Images that arrive together add up in phase, as half do when source and array are at one height.
        last = parts[..., matched]
        heard = np.square(last[..., 2:] - last[..., :-2]).mean() / 2
        expected = power[:, :8].mean() * _diffuse_power(placement.mic_patterns).mean()
        power *= np.clip(heard / (expected + 1e-30), 0.5, 4)

    samples = np.arange(start, sampling.samples, dtype=float)
    for band, curves in enumerate(zip(np.sqrt(power), mean, strict=True)):
        rms, offset = (np.exp(np.interp(samples, knots, np.log(c + 1e-15)).astype(np.float32)) for c in curves)
        for mic, pattern in enumerate(placement.mic_patterns):
            # Without the mean, the images' would end in a step, which the high-pass turns into a thump.
            parts[mic, band, start:] += noise[mic] * rms + float(pattern[0] * placement.source_pattern[0]) * offset


def _diffuse_power(patterns: np.ndarray) -> np.ndarray:
    return patterns[..., 0] ** 2 + (patterns[..., 1:] ** 2).sum(axis=-1) / 3
