"""Impulse responses in, clips out."""

from collections.abc import Iterator, Sequence

import numpy as np

from bltools.acoustics.materials import sound_speed
from bltools.chance import Draws, settle_seed
from bltools.devices import simulation_device
from bltools.errors import InputError, within
from bltools.parallel import ordered_map
from bltools.signals.convolution import Convolver
from bltools.signals.corpus import Span
from bltools.signals.moving import PathConvolver, gate
from bltools.signals.noise import Snr, SnrSpec, add_noise, power
from bltools.signals.sources import Signals
from bltools.storage.files import Columns, Location, Records, load_records
from bltools.storage.hdf5 import Bulk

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
    seed, place = settle_seed(seed), simulation_device(device)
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
    splits = labels.setdefault("split", Draws(0, labels["id"] // per_rir).splits())
    labels["snr"] = np.full(len(splits), np.inf)

    others = labels["interferer_position"].shape[1] if "interferer_position" in labels else 0
    sources = emitters - others
    if not others and (interferers or sir is not None):
        raise InputError(f"{responses.header.name} has no interferers; add `interferers: {{count: 1}}` to the scene")
    choices = [(wanted if k < sources else unwanted).choose(draws.branch("source", k), splits) for k in range(emitters)]
    gains = np.hstack([_gains(labels, "", sources), _gains(labels, "interferer_", others)])
    for prefix, group in (("", choices[:sources]), ("interferer_", choices[sources:])):
        for name in group[0].labels if group else ():
            chosen = np.stack([choice.labels[name] for choice in group], axis=1)
            labels[prefix + name] = np.where(gains[:, sources:] if prefix else gains[:, :sources], chosen, "")
    if others:
        labels["sir"] = ratio.draw(draws.uniform("sir"))
    convolver = Convolver(taps, samples, place)
    mover = None if times is None else PathConvolver(taps, samples, times[1] * rate, place)

    def own(name: str, row: int, k: int) -> np.ndarray | None:
        column = labels.get(name if k < sources else f"interferer_{name}")
        return None if column is None else column[row, k if k < sources else k - sources]

    def emitted(row: int, k: int, arrival: int) -> tuple[np.ndarray, float]:
        """The dry signal from taps - 1 samples before the clip, and the share of the clip in which it sounds."""
        dry = np.zeros(taps - 1 + samples, np.float32)
        if not gains[row, k]:
            return dry, 0
        if onset and k < sources:
            if arrival >= samples:
                raise InputError(f"with --onset the sound arrives at sample {arrival}, after the clip; make it longer")
            dry[taps - 1 :] = choices[k].excerpt(row, Span(rate, samples - arrival, after=arrival))[0]
        else:
            # The source is active when its sound arrives, not when it leaves.
            dry[:] = choices[k].excerpt(row, Span(rate, samples, taps - 1 - arrival, arrival))[0]
        if (turns := own("turns", row, k)) is None:
            return dry, 1
        opening = gate(turns, 1 - taps, len(dry), rate)
        return dry * opening, float(opening[taps - 1 :].mean())

    def moved(row: int, k: int, response: np.ndarray, dry: np.ndarray) -> np.ndarray:
        assert mover
        metres = np.nan_to_num(np.asarray(own("path_distance", row, k)))
        return mover.apply(response, metres * rate / sound_speed(labels["temperature"][row]), dry)

    def work(task: tuple[np.ndarray, list[np.ndarray]]) -> np.ndarray:
        clips = np.empty((len(task[0]), mics, samples), np.float32)
        for index, (row, response) in enumerate(zip(*task, strict=True)):
            if index == 0 or row % per_rir == 0:
                responses.check_finite(row // per_rir, response)
                heard = np.flatnonzero((gains[row] > 0) | (np.arange(emitters) == 0))
                transformed, arrivals = None if mover else convolver.transform(response[heard]), _arrivals(response)
            dry, shares = map(np.array, zip(*(emitted(row, k, arrivals[k]) for k in heard.tolist()), strict=True))
            if mover:
                wet = np.stack(
                    [moved(row, k, response[k], signal) for k, signal in zip(heard.tolist(), dry, strict=True)]
                )
            else:
                wet = convolver.apply(transformed, dry)
            first = np.searchsorted(heard, sources)
            clips[index] = _balanced(wet[:first], gains[row, heard[:first]], shares[:first])
            if others:
                unwanted_sound = _balanced(wet[first:], gains[row, heard[first:]], shares[first:])
                clips[index] = add_noise(clips[index], unwanted_sound, labels["sir"][row])
        return clips

    def batches() -> Iterator[np.ndarray]:
        return ordered_map(work, responses.copies(per_rir, (mics, max(samples, taps // 4))), threads)

    options = {"signals": wanted.names, "samples": samples, "per_rir": per_rir, "onset": onset, "seed": seed}
    if wanted.pauses != "avoid":
        options["pauses"] = wanted.pauses
    if others:
        options |= {"interferers": unwanted.names, "sir": 10 if sir is None else sir}
    header = responses.header.after("mix", "clips", wanted.paths + unwanted.paths, **options)
    return Records(header, labels, Bulk((len(splits), mics, samples), batches))


def _arrivals(response: np.ndarray) -> np.ndarray:
    """For each source, the sample at which the first microphone first hears it."""
    size = np.abs(response.reshape(len(response), -1, response.shape[-1])[:, 0])
    return (size > 0.3 * size.max(axis=1, keepdims=True)).argmax(axis=1)


def _gains(labels: Columns, prefix: str, count: int) -> np.ndarray:
    """(records, count): the amplitudes of sources or interferers, which are 0 for those that are absent."""
    present = np.arange(count) < labels.get(f"{prefix}count", np.full(len(labels["id"]), count))[:, None]
    return np.where(present, 10 ** (labels.get(f"{prefix}level", 0) / 20), 0)


def _balanced(wet: np.ndarray, gains: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The sum of (sources, mics, samples), each made as loud as the first while it sounds, then given its gain."""
    if len(wet) > 1:
        levels = np.sqrt(power(wet) / np.maximum(shares, 1e-9)) * (shares > 0)
        gains = gains * np.divide(levels[(levels > 0).argmax()], levels, out=np.zeros_like(levels), where=levels > 0)
    return np.tensordot(gains.astype(np.float32), wet, 1)
