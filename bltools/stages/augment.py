"""Clips in, clips with noise and imperfect microphones out."""

from collections.abc import Iterator

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.errors import InputError, within
from bltools.parallel import ordered_map
from bltools.signals import sensors
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec, add_noise
from bltools.storage.files import Location, Records, load_records
from bltools.storage.hdf5 import Bulk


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
    levels, seed = None if snr is None else Snr.parse(snr), settle_seed(seed)

    source = load_records(clips, "clips")
    shape, copies = source.bulk.shape[1:], levels.copies if levels else 1
    labels = source.copied_labels(copies)
    draws = Draws(seed, labels["id"]).branch(len(source.header.history))  # a second augment must not repeat the first
    present = labels.setdefault("snr", np.full(len(draws.ids), np.inf))
    ambience = Ambience(noise, shape[0])
    if levels:
        target = levels.draw(draws.uniform("snr")) if levels.is_range else np.resize(levels.levels, len(present))
        if (target > present).any():
            raise InputError(
                f"{source.header.name} already has an SNR of {present.min():.3g} dB, which --snr {snr} cannot raise"
            )
        labels["snr"] = target
        splits = labels.get("split", draws.splits())
        make_noise, kinds = ambience.plan(source.header.mics, source.header.sample_rate, shape[1], draws, splits)
        labels |= kinds

    def work(task: tuple[np.ndarray, list[np.ndarray]]) -> np.ndarray:
        out = np.empty((len(task[0]), *shape), np.float32)
        for index, (row, audio) in enumerate(zip(*task, strict=True)):
            source.check_finite(row // copies, audio)
            if labels["snr"][row] < present[row]:
                audio = add_noise(audio, make_noise(row), labels["snr"][row], present[row])
            if gain_error or phase_error:
                errors = draws.generator(row, "mismatch").standard_normal((2, len(audio)))
                audio = sensors.mismatch(audio, gain_error * errors[0], phase_error * errors[1])
            out[index] = sensors.clipped(audio, clip) if clip else audio
        return out

    def batches() -> Iterator[np.ndarray]:
        return ordered_map(work, source.copies(copies, shape), threads)

    options = {"snr": snr, "noise": str(noise), "gain_error": gain_error, "phase_error": phase_error, "clip": clip}
    header = source.header.after("augment", "clips", ambience.paths, **options, seed=seed)
    return Records(header, labels, Bulk((len(present), *shape), batches))
