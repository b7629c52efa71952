"""The absorption that gives a room the reverberation time that was asked for."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from bltools.acoustics import decay, kernels
from bltools.acoustics.response import exact_samples, render
from bltools.acoustics.room import Placement, Room, Sampling
from bltools.errors import InputError

PROBE_IMAGES = 100_000
PROBE_FAINTEST = 2e-3
"""Images 54 dB down do not move a fit that ends near 35."""

TRUSTED_STEP = 0.06
"""Where images are many, T30 follows absorption smoothly, and a correction this small needs no second look."""

MOST_ABSORPTION = 0.97
"""Above this, the direct sound and a few echoes leave no decay to measure."""


def with_absorption(room: Room, absorption: float) -> Room:
    return replace(room, absorption=np.full((3, 2, 1), absorption))


def check_rt60(room: Room, rt60: float, method: str) -> None:
    shortest = decay.sabine_product(room) / (1 if method == "sabine" else -np.log1p(-MOST_ABSORPTION))
    if method == "lehmann":
        shortest = max(shortest, room.box.mean() / room.sound_speed)
    if rt60 < shortest:
        size = " × ".join(f"{length:.3g}" for length in room.size)
        raise InputError(
            f"room.rt60: {rt60:.3g} s is too short for {size} m with method {method}; "
            f"the shortest is {np.ceil(shortest * 1000) / 1000:g} s, or 0 for a free field"
        )


def absorption_for(room: Room, rt60: float, method: str, sampling: Sampling, probes: Sequence[Placement]) -> float:
    """One absorption for all walls and bands."""
    if method == "sabine":
        return decay.sabine_product(room) / rt60
    if method == "eyring":
        return -np.expm1(-decay.sabine_product(room) / rt60)
    if method == "lehmann":
        return decay.lehmann_absorption(room, rt60)
    return _calibrate(room, rt60, sampling, probes)


def _calibrate(room: Room, rt60: float, sampling: Sampling, probes: Sequence[Placement]) -> float:
    """Simulate the probes, measure their median T30, correct the absorption, and repeat.

    No formula will do: images that arrive together add up in phase, which makes a corridor ring a third longer.
    """
    length = int(statistics.median([sampling.samples, rt60 * sampling.sample_rate, 1.3 * rt60 * sampling.sample_rate]))
    probing = replace(sampling, samples=length, faintest=PROBE_FAINTEST)
    # Where images are few, T30 differs from one microphone to the next; but there, more of them cost little.
    images = 4 / 3 * np.pi * (rt60 * room.sound_speed) ** 3 / room.volume
    count = 1 if len(probes) > 1 else min(len(probes[0].mics), max(1, int(PROBE_IMAGES / images)), 8)
    chosen = np.arange(count) * len(probes[0].mics) // count
    probes = [Placement(p.source, p.source_pattern, p.mics[chosen], p.mic_patterns[chosen]) for p in probes]
    responses = np.empty((count, length), np.float32)

    def mismatch(trial: Room) -> float:
        # The probes must hand over to the tail where the real responses will.
        exact, trial = exact_samples(trial, sampling), replace(trial, rt60=0.0)
        exact = min(exact, length) if exact < sampling.samples else exact_samples(trial, probing)
        times: list[float] = []
        for probe in probes:
            render(trial, probe, probing, partial(_steady_noise, count), responses, exact=exact)
            times += map(kernels.schroeder_time, responses)
        return math.log(statistics.median(times) / (rt60 * sampling.sample_rate))

    # Decay time goes nearly as 1 / exponent, where exponent = -ln(1 - absorption). Work with their logarithms.
    x = math.log(decay.rough_time(room) / rt60)
    tried: list[tuple[float, float]] = []
    for _ in range(10):
        x = min(x, math.log(8))
        error = mismatch(with_absorption(room, -math.expm1(-math.exp(x))))
        tried.append((error, x))
        if abs(error) < 0.01:
            break
        if abs(error) < TRUSTED_STEP and images > PROBE_IMAGES / 4:
            return -math.expm1(-math.exp(x + error))
        long, short = [t for t in tried if t[0] > 0], [t for t in tried if t[0] < 0]
        if long and short:
            (high, x_high), (low, x_low) = long[-1], short[-1]
            x = x_high + (x_low - x_high) * np.clip(high / (high - low), 0.1, 0.9)
        else:
            x += np.clip(error * (0.7 + 0.4 * len(tried)), -1, 1)
    error, x = min(tried, key=lambda t: abs(t[0]))
    if error < -0.2 and room.air is not None:
        longest = rt60 * np.exp(error)
        raise InputError(f"room.rt60: the air alone keeps this room near {longest:.2g} s; ask for less than that")
    return -math.expm1(-math.exp(x))


def _steady_noise(mics: int, samples: int) -> np.ndarray:
    return np.broadcast_to(np.resize(_random_signs(), samples), (mics, samples))


@cache
def _random_signs() -> np.ndarray:
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), 1 << 14)
