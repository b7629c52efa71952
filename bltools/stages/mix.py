"""Impulse responses in, clips out."""

from collections.abc import Iterator, Sequence

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.devices import simulation_device
from bltools.errors import InputError, within
from bltools.signals.convolution import Convolver
from bltools.signals.mixer import Cast, Mixer
from bltools.signals.moving import PathConvolver
from bltools.signals.noise import Snr, SnrSpec
from bltools.signals.sources import Signals
from bltools.stages.workers import Workers
from bltools.storage.columns import Columns
from bltools.storage.files import Location, Records
from bltools.storage.hdf5 import Bulk
from bltools.storage.loading import load_records

MAX_CLIP_VALUES = 1 << 27


def mix(
    rirs: Location | Records,
    *,
    signals: Location | Sequence[Location] | Signals,
    duration: float | None = None,
    samples: int | None = None,
    per_rir: int = 1,
    onset: bool = False,
    pauses: str = "avoid",
    interferers: Location | Sequence[Location] | Signals | None = None,
    sir: SnrSpec | None = None,
    seed: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
) -> Records:
    """Play dry signals through responses, to make clips (records, mics, samples) of `duration` seconds.

    That is by default one, or the length of the paths where something moves.
    Clips are cut from the steady state while the source is active, or with `onset` start with the source.
    `pauses` may also be "keep", to cut anywhere, or "vad", to take them out of the dry signals first.
    A scene's interferers emit `interferers` (white noise by default), `sir` dB (10) below the sources.
    """
    if duration is not None and samples is not None:
        raise InputError("give either --duration or --samples")
    within("--per-rir", per_rir, 1, 100_000)
    seed, place, workers = settle_seed(seed), simulation_device(device), Workers(threads, scheduler)
    wanted = signals if isinstance(signals, Signals) else Signals(signals, pauses=pauses)
    unwanted = interferers if isinstance(interferers, Signals) else Signals(interferers or "noise")
    ratio = Snr.parse(10 if sir is None else sir, "--sir")

    responses = load_records(rirs, "rirs")
    rate, (_, emitters, *points, mics, taps) = responses.header.sample_rate, responses.bulk.shape
    times = responses.labels["path_time"][0] if points else None
    if samples is None:
        duration = duration if duration is not None else 1.0 if times is None else times[-1]
        within("--duration", duration, 1 / rate, MAX_CLIP_VALUES // (mics * emitters * rate), " seconds")
        samples = round(duration * rate)
    within("--samples", samples, 1, MAX_CLIP_VALUES // (mics * emitters))
    if times is not None and samples > round(times[-1] * rate):
        raise InputError(f"the paths in {responses.header.name} end at {times[-1]:g} s; make the clips no longer")
    labels = responses.copied_labels(per_rir)
    draws = Draws(seed, labels["id"])
    splits = labels["split"] = responses.splits.repeat(per_rir)
    labels["snr"] = np.full(len(splits), np.inf)

    others = labels["interferer_position"].shape[1] if "interferer_position" in labels else 0
    sources = emitters - others
    if not others and (interferers or sir is not None):
        raise InputError(f"{responses.header.name} has no interferers; add `interferers: {{count: 1}}` to the scene")
    played = [wanted] * sources + [unwanted] * others
    choices = [own.choose(draws.branch("source", k), splits) for k, own in enumerate(played)]
    gains = np.hstack([_gains(labels, "", sources), _gains(labels, "interferer_", others)])
    for prefix, group in (("", choices[:sources]), ("interferer_", choices[sources:])):
        for name in group[0].labels if group else ():
            chosen = np.stack([choice.labels[name] for choice in group], axis=1)
            labels[prefix + name] = np.where(gains[:, sources:] if prefix else gains[:, :sources], chosen, "")
    if others:
        labels["sir"] = ratio.draw(draws.uniform("sir"))
    mover = None if times is None else PathConvolver(taps, samples, times[1] * rate, mics, place)
    mixer = Mixer(responses.header.name, rate, played, sources, onset, Convolver(taps, samples, mics, place), mover)
    cast = Cast(labels, choices, gains, labels["id"] // per_rir)

    def batches() -> Iterator[np.ndarray]:
        copies = responses.copies(per_rir, (mics, max(samples, taps // 4)))
        return workers.mapper(mics * (taps + samples) // 2)(mixer, ((cast[rows], own) for rows, own in copies))

    options = {"signals": wanted.names, "samples": samples, "per_rir": per_rir, "onset": onset, "seed": seed}
    if wanted.pauses != "avoid":
        options["pauses"] = wanted.pauses
    if others:
        options |= {"interferers": unwanted.names, "sir": 10 if sir is None else sir}
    header = responses.header.after("mix", "clips", wanted.paths + unwanted.paths, **options)
    return Records(header, labels, Bulk((len(splits), mics, samples), batches))


def _gains(labels: Columns, prefix: str, count: int) -> np.ndarray:
    """(records, count): the amplitudes of sources or interferers, which are 0 for those that are absent."""
    present = np.arange(count) < labels.get(f"{prefix}count", np.full(len(labels["id"]), count))[:, None]
    return np.where(present, 10 ** (labels.get(f"{prefix}level", 0) / 20), 0)
