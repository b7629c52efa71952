"""One source's impulse responses: exact images, a diffuse tail where they would be too many, and filters."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from bltools.acoustics import kernels, tail
from bltools.acoustics.images import LatticeSum, plan_order, sum_images
from bltools.acoustics.materials import BANDS
from bltools.acoustics.room import Placement, Room, Sampling

HIGHPASS = 20.0
IMAGES_BEFORE_TAIL = 100_000

Noise = Callable[[int], np.ndarray]
"""So many samples, (mics, samples), of a diffuse field of unit power."""


def exact_samples(room: Room, sampling: Sampling) -> int:
    """The length of the part that is summed image by image: all of it, unless that breaks the budget."""
    if room.is_free_field:
        return sampling.samples
    metres = sampling.samples / sampling.sample_rate * room.sound_speed
    arriving = 4 / 3 * np.pi * metres**3 / room.volume
    if room.corners is not None or arriving <= sampling.image_budget:
        return sampling.samples
    # Fewer count: a ball up to the rt60, and an octahedron of those that are loud enough.
    ball = np.pi * (room.rt60 * room.sound_speed) ** 3
    octahedron = (-2 * math.log(sampling.faintest)) ** 3 * room.absorbing_paths
    if 4 / 3 * max(ball, octahedron) / room.volume <= sampling.image_budget:
        return sampling.samples
    return max(1, int(sampling.samples * (min(IMAGES_BEFORE_TAIL, sampling.image_budget) / arriving) ** (1 / 3)))


def tail_start(room: Room, sampling: Sampling) -> int:
    """The first sample with a diffuse tail in it. In a floor plan, it fills in for the untraced reflections."""
    if room.corners is None or room.is_free_field:
        return exact_samples(room, sampling)
    metres = plan_order(room) * room.box[0] / np.sqrt(2)
    return min(sampling.samples, int(metres / room.sound_speed * sampling.sample_rate))


def render(
    room: Room,
    placement: Placement,
    sampling: Sampling,
    noise: Noise,
    out: np.ndarray,
    lattice: LatticeSum = kernels.sum_lattice,
    exact: int | None = None,
) -> None:
    """Fill `out` (mics, samples). So many samples are `exact`: by default, as the budget allows."""
    exact = exact or exact_samples(room, sampling)
    start = exact if room.corners is None else tail_start(room, sampling)
    bands = room.absorption.shape[2]
    parts = out.reshape(len(out), 1, -1) if bands == 1 else np.empty((len(out), bands, sampling.samples), np.float32)
    if exact == sampling.samples:
        sum_images(room, placement, sampling, exact, parts, lattice)
    else:
        early = np.empty((len(out), bands, min(exact + 16, sampling.samples)), np.float32)
        sum_images(room, placement, sampling, exact, early, lattice)
        parts[..., : early.shape[2]], parts[..., early.shape[2] :] = early, 0
    if start < sampling.samples:
        tail.add(room, placement, sampling, noise(sampling.samples - start), parts)
    if room.air is not None:
        metres = np.arange(sampling.samples, dtype=np.float32) * (room.sound_speed / sampling.sample_rate)
        parts = parts * np.exp(np.outer(room.air.astype(np.float32) / -2, metres).clip(min=-30))
    if parts.shape[1] > 1:
        out[:] = _join_bands(parts, sampling.sample_rate)
    cutoff = (0 if room.is_free_field else HIGHPASS) if sampling.highpass is None else sampling.highpass
    if cutoff:
        kernels.biquad(out, *_butterworth(cutoff / sampling.sample_rate))


def _join_bands(parts: np.ndarray, sample_rate: int) -> np.ndarray:
    """The sum of each band's part, filtered to its octave with no delay."""
    from scipy import fft

    samples = parts.shape[2]
    size = fft.next_fast_len(samples + sample_rate // 16, real=True)
    filters = _octave_filters(parts.shape[1], size, sample_rate)
    return np.array([fft.irfft((fft.rfft(mic, size) * filters).sum(axis=0), size)[:samples] for mic in parts])


@lru_cache(8)
def _octave_filters(bands: int, size: int, sample_rate: int) -> np.ndarray:
    """Raised cosines over log frequency, which add up to one."""
    octaves = np.log2(np.clip(np.fft.rfftfreq(size, 1 / sample_rate), BANDS[0], BANDS[bands - 1]) / BANDS[0])
    return (np.cos(np.pi / 2 * np.clip(octaves - np.arange(bands)[:, None], -1, 1)) ** 2).astype(np.float32)


@lru_cache(8)
def _butterworth(cutoff: float) -> tuple[np.ndarray, np.ndarray]:
    """A second-order high-pass, for a cutoff in sample rates. scipy.signal would take a second to import."""
    k = np.tan(np.pi * cutoff)
    a = np.array([1 + 2**0.5 * k + k * k, 2 * (k * k - 1), 1 - 2**0.5 * k + k * k])
    return np.array([1, -2, 1]) / a[0], a / a[0]
