"""Impulse responses in, clips out."""

from collections.abc import Iterator, Sequence

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.devices import simulation_device
from bltools.errors import InputError, within
from bltools.parallel import ordered_map
from bltools.signals.convolution import Convolver
from bltools.signals.corpus import Span
from bltools.signals.noise import Snr, SnrSpec, add_noise, power
from bltools.signals.sources import Signals
from bltools.storage.files import Location, Records, load_records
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
    interferers: Location | Sequence[Location] | Signals | None = None,
    sir: SnrSpec | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Records:
    """Play dry signals through responses, to make clips (records, mics, samples) of `duration` seconds.

    Clips are cut from the steady state while the source is active, or with `onset` start with the source.
    A scene's interferers emit `interferers` (white noise by default), `sir` dB (10) below the sources.
    """
    if duration is not None and samples is not None:
        raise InputError("give either --duration or --samples")
    within("--per-rir", per_rir, 1, 100_000)
    seed, place = settle_seed(seed), simulation_device(device)
    wanted = signals if isinstance(signals, Signals) else Signals(signals)
    unwanted = interferers if isinstance(interferers, Signals) else Signals(interferers or "noise")
    ratio = Snr.parse(10 if sir is None else sir, "--sir")

    responses = load_records(rirs, "rirs")
    rate, (_, emitters, mics, taps) = responses.header.sample_rate, responses.bulk.shape
    if samples is None:
        duration = 1.0 if duration is None else duration
        within("--duration", duration, 1 / rate, MAX_CLIP_VALUES // (mics * emitters * rate), " seconds")
        samples = round(duration * rate)
    within("--samples", samples, 1, MAX_CLIP_VALUES // (mics * emitters))
    labels = responses.copied_labels(per_rir)
    draws = Draws(seed, labels["id"])
    splits = labels.setdefault("split", Draws(0, labels["id"] // per_rir).splits())
    labels["snr"] = np.full(len(splits), np.inf)

    others = labels["interferer_position"].shape[1] if "interferer_position" in labels else 0
    sources = emitters - others
    if not others and (interferers or sir is not None):
        raise InputError(f"{responses.header.name} has no interferers; add `interferers: {{count: 1}}` to the scene")
    choices = [(wanted if k < sources else unwanted).choose(draws.branch("source", k), splits) for k in range(emitters)]
    for prefix, group in (("", choices[:sources]), ("interferer_", choices[sources:])):
        for name in group[0].labels if group else ():
            labels[prefix + name] = np.stack([choice.labels[name] for choice in group], axis=1)
    if others:
        labels["sir"] = ratio.draw(draws.uniform("sir"))
    convolver = Convolver(taps, samples, place)

    def emitted(row: int, k: int, arrival: int) -> np.ndarray:
        """The dry signal from taps - 1 samples before the clip."""
        dry = np.zeros(taps - 1 + samples, np.float32)
        if onset and k < sources:
            if arrival >= samples:
                raise InputError(f"with --onset the sound arrives at sample {arrival}, after the clip; make it longer")
            dry[taps - 1 :] = choices[k].excerpt(row, Span(rate, samples - arrival, after=arrival))[0]
        else:
            # The source is active when its sound arrives, not when it leaves.
            dry[:] = choices[k].excerpt(row, Span(rate, samples, taps - 1 - arrival, arrival))[0]
        return dry

    def work(task: tuple[np.ndarray, list[np.ndarray]]) -> np.ndarray:
        clips = np.empty((len(task[0]), mics, samples), np.float32)
        for index, (row, response) in enumerate(zip(*task, strict=True)):
            if index == 0 or row % per_rir == 0:
                responses.check_finite(row // per_rir, response)
                transformed, arrivals = convolver.transform(response), _arrivals(response)
            wet = convolver.apply(transformed, np.stack([emitted(row, k, n) for k, n in enumerate(arrivals)]))
            clips[index] = wet[0] if sources == 1 else _equal_sum(wet[:sources])
            if others:
                clips[index] = add_noise(clips[index], _equal_sum(wet[sources:]), labels["sir"][row])
        return clips

    def batches() -> Iterator[np.ndarray]:
        return ordered_map(work, responses.copies(per_rir, (mics, max(samples, taps // 4))), threads)

    options = {"signals": wanted.names, "samples": samples, "per_rir": per_rir, "onset": onset, "seed": seed}
    if others:
        options |= {"interferers": unwanted.names, "sir": 10 if sir is None else sir}
    header = responses.header.after("mix", "clips", wanted.paths + unwanted.paths, **options)
    return Records(header, labels, Bulk((len(splits), mics, samples), batches))


def _arrivals(response: np.ndarray) -> np.ndarray:
    """For each source, the sample at which the first microphone first hears it."""
    size = np.abs(response[:, 0])
    return (size > 0.3 * size.max(axis=1, keepdims=True)).argmax(axis=1)


def _equal_sum(wet: np.ndarray) -> np.ndarray:
    """The sum of (sources, mics, samples), each as loud at the array as the first."""
    levels = np.sqrt(power(wet))
    return np.tensordot((levels[0] / np.maximum(levels, 1e-30)).astype(np.float32), wet, 1)
