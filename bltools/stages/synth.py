"""A corpus in and a generator of such sound out; or a generator in, and a folder of its sound out."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bltools.chance import Draws, digest, settle_seed
from bltools.devices import network_device
from bltools.errors import InputError, choice, within
from bltools.signals import autoregressive
from bltools.signals.corpus import Span
from bltools.signals.sources import Signals
from bltools.storage.audio import write_audio
from bltools.storage.files import Columns, Header, Location, Model, holds_hdf5, load_model
from bltools.storage.output import Output, checkpoint, new_folder

log = logging.getLogger(__name__)

GENERATORS = ("wavegan", "bsar")
RATE = autoregressive.RATE
PAPER_STEPS = 200_000
FITTED_EXCERPTS, FITTED_BLOCKS = 1000, 80
CHECKS = 20
Report = Callable[[float, str], None]


def synth(
    source: Location | Model,
    *,
    output: Location | Output | None = None,
    method: str | None = None,
    width: int | None = None,
    batch: int | None = None,
    steps: int | None = None,
    max_time: float | None = None,
    count: int | None = None,
    report: Report = lambda share, note: None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Model | Path:
    """From a folder or file of audio, learn a generator: a WaveGAN, or with `method="bsar"` an autoregressive one.

    From a generator, write `count` sounds into the new folder `output`, which can then be given as signals.
    """
    seed = settle_seed(seed)
    training = {"--width": width, "--batch": batch, "--steps": steps, "--max-time": max_time}
    given = [name for name, value in training.items() if value is not None]
    if isinstance(source, Model) or holds_hdf5(source):
        if given or method:
            raise InputError(f"{(*given, '--method')[0]} is for learning from a corpus, but the input is a generator")
        if output is None or isinstance(output, Output) or output == "-":
            raise InputError("say which new folder the sounds go to, as in -o generated/")
        return _sample(load_model(source), Path(output), 1000 if count is None else count, seed, threads, report)

    method = choice("method", method or "wavegan", GENERATORS)
    if count is not None:
        raise InputError("--count is for sampling a generator; first learn one from this corpus, with -o gan.h5")
    if given and method == "bsar":
        raise InputError(f"{given[0]} is for a WaveGAN; bsar is fitted in one pass")
    corpus, file = Signals(source), None if output is None else Output.at(output)
    options = {"signals": corpus.names, "steps": steps, "max_time": max_time, "batch": batch, "seed": seed}
    header = Header("model", RATE, np.zeros((0, 3))).after("synth", "model", corpus.paths, **options)
    if file:
        file.check(header.inputs)
    with checkpoint(file) as so_far:
        if method == "bsar":
            excerpts = _excerpts(corpus, "train", seed, FITTED_EXCERPTS, FITTED_BLOCKS * autoregressive.BLOCK)
            polynomials, gains = zip(*map(autoregressive.fit, excerpts), strict=True)
            weights = {"polynomials": np.array(polynomials), "gains": np.array(gains)}
            model = Model(header, {"generator": method}, weights, {}, np.zeros(0, np.uint64))
        else:
            sizes = (64 if width is None else width, 64 if batch is None else batch)
            for model in _train(header, corpus, *sizes, steps, max_time, seed, threads, device, report):
                if so_far:
                    model.save(so_far)
            start, *_, end = model.curves["spectral_distance"]
            log.warning("its spectra were %.1f dB from the corpus's, and are now %.1f dB", start, end)
        if file:
            model.save(file)
    return model


def spectral_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Mean decibels between the deciles of each band's level over 32 ms frames, for two sets (sounds, samples)."""

    def deciles(sounds: np.ndarray) -> np.ndarray:
        power = np.abs(np.fft.rfft(sounds.reshape(-1, 512) * np.hanning(512))) ** 2
        bands = np.add.reduceat(power, np.geomspace(3, 220, 16).astype(int), axis=1)
        return np.percentile(10 * np.log10(bands + 1e-6), np.arange(10, 100, 10), axis=0)

    return float(np.abs(deciles(first) - deciles(second)).mean())


def _excerpts(corpus: Signals, split: str, seed: int, count: int, samples: int) -> np.ndarray:
    """(count, samples), each with a peak of one."""
    choices = corpus.choose(Draws(seed, np.arange(count)), np.full(count, split))
    audio = np.concatenate([choices.excerpt(row, Span(RATE, samples)) for row in range(count)])
    return audio / np.maximum(np.abs(audio).max(axis=1, keepdims=True), 1e-9)


def _train(
    header: Header,
    corpus: Signals,
    width: int,
    batch: int,
    steps: int | None,
    seconds: float | None,
    seed: int,
    threads: int | None,
    device: str,
    report: Report,
) -> Iterator[Model]:
    """The generator so far, now and then."""
    import torch

    from bltools.models import wavegan
    from bltools.models.network import seeded, torch_threads
    from bltools.models.training import Limits

    within("--width", width, 1, 128)
    within("--batch", batch, 1, 1024)
    limits, place, numbers = Limits.of(steps, seconds, PAPER_STEPS), network_device(device), itertools.count()
    held_out, began, due = _excerpts(corpus, "validation", seed, 64, wavegan.SAMPLES), time.monotonic(), 0.0
    curves: dict[str, list[float]] = {"step": [], "seconds": [], "loss": [], "spectral_distance": []}

    def real() -> torch.Tensor:
        return torch.from_numpy(_excerpts(corpus, "train", digest(seed, next(numbers)), batch, wavegan.SAMPLES))

    with torch_threads(threads), seeded(seed):
        generator = wavegan.Generator(width).to(place)
        probes = 2 * torch.rand(len(held_out), wavegan.LATENTS, device=place) - 1
        for step, loss in enumerate(itertools.chain([0.0], wavegan.steps(generator, real, width))):
            if not math.isfinite(loss):
                raise InputError(f"the loss became {loss} at step {step}; try a larger --width or --batch")
            elapsed = time.monotonic() - began
            progress = limits.progress(step, elapsed) if step else 0
            if progress >= min(due, 1):
                due, made = progress + 1 / CHECKS, generator(probes).detach().cpu().numpy()
                for curve, value in zip(
                    curves.values(), (step, elapsed, loss, spectral_distance(held_out, made)), strict=True
                ):
                    curve.append(value)
                weights = {name: w.cpu().numpy().copy() for name, w in generator.state_dict().items()}
                arrays = {name: np.array(values) for name, values in curves.items()}
                yield Model(header, {"generator": "wavegan", "width": width}, weights, arrays, np.zeros(0, np.uint64))
            report(progress, f"step {step:,}, {curves['spectral_distance'][-1]:.1f} dB from the corpus")
            if progress == 1:
                return


def _sample(model: Model, folder: Path, count: int, seed: int, threads: int | None, report: Report) -> Path:
    within("--count", count, 1, 1e6)
    if "generator" not in model.config:
        raise InputError(f"{model.header.name} finds directions and makes no sound; give bl synth a folder of audio")
    draws = Draws(seed, np.arange(count))
    is_fitted = choice("generator", model.config["generator"], GENERATORS) == "bsar"
    with new_folder(folder, count * 128_000) as partial:
        for index, sound in enumerate(
            _excited(model.weights, draws) if is_fitted else _generated(model, draws, threads)
        ):
            write_audio(partial / f"{index:06d}.wav", sound / max(1, np.abs(sound).max()), RATE)
            report(index / count, f"{index:,} of {count:,}")
    return folder


def _excited(weights: Columns, draws: Draws) -> Iterator[np.ndarray]:
    for row, which in enumerate(draws.bits("excerpt") % len(weights["gains"])):
        yield autoregressive.excite(weights["polynomials"][which], weights["gains"][which], draws.generator(row))


def _generated(model: Model, draws: Draws, threads: int | None) -> Iterator[np.ndarray]:
    import torch

    from bltools.models.network import torch_threads
    from bltools.models.saved import fill
    from bltools.models.wavegan import LATENTS, Generator

    generator = fill(model, lambda: Generator(model.config["width"])).eval().requires_grad_(False)
    with torch_threads(threads):
        for start in range(0, len(draws.ids), 16):
            latents = 2 * draws[start : start + 16].several(LATENTS).uniform("latents") - 1
            yield from generator(torch.from_numpy(latents).float()).numpy()
