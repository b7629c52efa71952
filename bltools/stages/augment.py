"""Clips in, clips with noise and imperfect microphones out."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.errors import InputError, within
from bltools.signals import sensors
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec, add_noise
from bltools.stages.workers import Workers
from bltools.storage.columns import Columns, take
from bltools.storage.files import Header, Location, Records, check_finite
from bltools.storage.hdf5 import Bulk
from bltools.storage.loading import load_records

CACHED = 1 << 16
"""Noise is added to about so many samples at a time."""


def augment(
    clips: Location | Records,
    *,
    snr: SnrSpec | None = None,
    noise: Location = "white",
    gain_error: float = 0,
    phase_error: float = 0,
    clip: float = 0,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
) -> Records:
    """Add noise, then give each microphone its own gain and phase, then clip.

    `snr` is a level, a list of levels (a copy at each) or a range such as "0:30". `noise` is "white", "diffuse",
    "coloured" or a path to recordings. `gain_error` (dB) and `phase_error` (degrees) are standard deviations, and
    `clip` is in dB below each clip's peak.
    """
    sensors.check_mismatch(gain_error, phase_error)
    within("--clip", clip, 0, 60, " dB below the peak")
    if snr is None and (noise != "white" or not (gain_error or phase_error or clip)):
        raise InputError("say how much noise to add, as in --snr 10; or give --gain-error, --phase-error or --clip")
    levels, seed, workers = None if snr is None else Snr.parse(snr), settle_seed(seed), Workers(threads, scheduler)

    source = load_records(clips, "clips")
    shape, copies = source.bulk.shape[1:], levels.copies if levels else 1
    labels = source.copied_labels(copies)
    draws = Draws(seed, labels["id"]).branch(len(source.header.history))  # a second augment must not repeat the first
    present = labels.setdefault("snr", np.full(len(draws.ids), np.inf))
    ambience, splits = Ambience(noise, shape[0]), source.splits.repeat(copies)
    if levels:
        target = levels.draw(draws.uniform("snr")) if levels.is_range else np.resize(levels.levels, len(present))
        if (target > present).any():
            raise InputError(
                f"{source.header.name} already has an SNR of {present.min():.3g} dB, which --snr {snr} cannot raise"
            )
        labels["snr"] = target
        labels |= ambience.plan(source.header.mics, source.header.sample_rate, shape[1], draws, splits)[1]
    spoiler = _Spoiler(source.header, ambience, gain_error, phase_error, clip)
    plan = {"id": labels["id"] // copies, "present": present, "snr": labels["snr"], "split": splits}

    def batches() -> Iterator[np.ndarray]:
        tasks = ((take(plan, rows), draws[rows], own) for rows, own in source.copies(copies, shape))
        return workers.mapper(shape[0] * shape[1])(spoiler, tasks)

    options = {"snr": snr, "noise": str(noise), "gain_error": gain_error, "phase_error": phase_error, "clip": clip}
    header = source.header.after("augment", "clips", ambience.paths, **options, seed=seed)
    return Records(header, labels, Bulk((len(present), *shape), batches))


@dataclass(frozen=True)
class _Spoiler:
    source: Header
    ambience: Ambience
    gain_error: float
    phase_error: float
    clip: float

    def __call__(self, task: tuple[Columns, Draws, list[np.ndarray]]) -> np.ndarray:
        (plan, draws, clips), source = task, self.source
        out, noisy = np.stack(clips), np.flatnonzero(plan["snr"] < plan["present"])
        check_finite(out, source.name, plan["id"])
        make_noise, _ = self.ambience.plan(source.mics, source.sample_rate, out.shape[2], draws, plan["split"])
        for rows in np.array_split(noisy, min(len(noisy), out.size // CACHED + 1)) if len(noisy) else ():
            noise = np.stack([make_noise(row) for row in rows.tolist()])
            out[rows] = add_noise(out[rows], noise, plan["snr"][rows], plan["present"][rows])
        for row, audio in enumerate(out if self.gain_error or self.phase_error else ()):
            errors = draws.generator(row, "mismatch").standard_normal((2, len(audio)))
            out[row] = sensors.mismatch(audio, self.gain_error * errors[0], self.phase_error * errors[1])
        return sensors.clipped(out, self.clip) if self.clip else out
