"""Describing an array, and checking it against recordings."""

from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from bltools.acoustics.array_spec import load_array
from bltools.errors import InputError, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import Array, spacings
from bltools.geometry.directions import SOUND_SPEED, to_vectors
from bltools.localize.health import FAULTS, SOUND, channel_states
from bltools.storage import recordings
from bltools.storage.files import Location

CHECKED_SECONDS = 30


def array(
    geometry: Location | np.ndarray,
    *,
    check: Sequence[Location] = (),
    azimuth: Sequence[float] = (),
    elevation: Sequence[float] = (),
    channels: Sequence[int] | None = None,
) -> dict[str, Any]:
    """Facts about a preset, a geometry file or positions (mics, 3).

    With recordings to `check`, each of one source at a known `azimuth`, they include each channel's level and
    state, the measured directions, `ok`, and `findings` in words.
    """
    if len(azimuth) != len(check) or len(elevation) not in (0, len(check)):
        raise InputError("give one --azimuth for each recording in --check, and either as many --elevation or none")
    found = load_array(geometry)
    mics, apart = found.mics, spacings(found.mics)
    within("the number of microphones", len(mics), 2, np.inf)
    ambiguity = Ambiguity(mics)
    facts = {
        "shape": "line" if ambiguity.is_line else "flat" if ambiguity.is_flat else "solid",
        "aperture": float(apart.max()),
        "aliasing_above": float(SOUND_SPEED / (2 * apart[apart > 0].min())),
        "device_channels": found.device_channels or len(mics),
        "channels": found.channel_map(
            max(channels) + 1 if channels else found.device_channels or len(mics), channels, ""
        ),
        "mics": mics.tolist(),
    }
    return facts | _check(found, check, to_vectors(azimuth, elevation or 0), channels) if check else facts


def _check(found: Array, paths: Sequence[Location], truth: np.ndarray, asked: Sequence[int] | None) -> dict[str, Any]:
    from bltools.localize.classical import Classical
    from bltools.localize.wiring import diagnose

    takes, rates = [], set()
    for path in paths:
        recording = recordings.from_paths([Path(path)])[0]
        channels = found.channel_map(recording.channels, asked, recording.name)
        audio = next(recording.blocks(repeat(CHECKED_SECONDS * recording.sample_rate)), np.zeros((0, 0)))
        if audio.shape[1] < 0.1 * recording.sample_rate or not np.isfinite(audio).all():
            raise InputError(f"{recording.name} needs at least 0.1 s of finite samples")
        takes.append(audio[channels])
        rates.add(recording.sample_rate)
    if len(rates) > 1:
        raise InputError("the recordings in --check must have one sample rate")

    levels = 10 * np.log10(np.mean([take.var(axis=1) for take in takes], axis=0) + 1e-20)
    states = np.max([channel_states(take[None])[0] for take in takes], axis=0)
    working, offsets = states == SOUND, levels - np.median(levels)
    faults = [f"channel {channels[mic]} is {FAULTS[states[mic]]}" for mic in np.flatnonzero(~working)]
    faults += [
        f"channel {channels[m]} is {offsets[m]:+.0f} dB from the rest"
        for m in np.flatnonzero(working & (abs(offsets) > 6))
    ]
    facts = {"channels": channels, "levels": levels.round(1).tolist(), "states": [FAULTS.get(s, "ok") for s in states]}
    if working.sum() < 2:
        return facts | {"ok": False, "findings": faults}

    estimator = Classical().estimator(found.mics[working], rates.pop(), min(take.shape[1] for take in takes))
    evidence = np.concatenate(
        [estimator.gather(_loud_parts(take[working], estimator.stft.size)[None]) for take in takes]
    )
    fits, findings = diagnose(estimator, evidence, truth, np.array(channels)[working].tolist())
    heard = estimator.decide(evidence)
    facts |= {"azimuth": heard.azimuth[:, 0].tolist(), "elevation": heard.elevation[:, 0].tolist()}
    return facts | {"ok": fits and not faults, "findings": faults + findings}


def _loud_parts(audio: np.ndarray, frame: int) -> np.ndarray:
    """The louder half, so that pauses do not dilute the coherence."""
    size = 8 * frame
    if audio.shape[1] < 16 * size:
        return audio
    parts = audio[:, : audio.shape[1] // size * size].reshape(len(audio), -1, size)
    power = parts.var(axis=2).sum(axis=0)
    return parts[:, power >= np.median(power)].reshape(len(audio), -1)
