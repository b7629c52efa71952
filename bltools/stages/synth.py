"""A corpus in and a generator of such sound out; or a generator in, and a folder of its sound out."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bltools.chance import Draws, settle_seed
from bltools.devices import network_device
from bltools.errors import InputError, choice, within
from bltools.signals import autoregressive
from bltools.signals.corpus import Span
from bltools.signals.sources import Signals
from bltools.storage.audio import write_audio
from bltools.storage.columns import Columns
from bltools.storage.files import Header, Location, Model
from bltools.storage.loading import holds_hdf5, load_model
from bltools.storage.output import Output, new_folder

log = logging.getLogger(__name__)

GENERATORS = ("wavegan", "bsar")
RATE = autoregressive.RATE
PAPER_STEPS = 200_000
FITTED_EXCERPTS, FITTED_BLOCKS = 1000, 80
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
    resume: bool = False,
    report: Report = lambda share, note: None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Model | Path:
    """From a folder or file of audio, learn a generator: a WaveGAN, or with `method="bsar"` an autoregressive one.

    From a generator, write `count` sounds into the new folder `output`, which can then be given as signals.
    """
    training = {"--width": width, "--batch": batch, "--steps": steps, "--max-time": max_time}
    training["--resume"] = resume or None
    given = [name for name, value in training.items() if value is not None]
    if isinstance(source, Model) or holds_hdf5(source):
        if given or method:
            raise InputError(f"{(*given, '--method')[0]} is for learning from a corpus, but the input is a generator")
        if output is None or isinstance(output, Output) or output == "-":
            raise InputError("say which new folder the sounds go to, as in -o generated/")
        count = 1000 if count is None else count
        return _sample(load_model(source), Path(output), count, settle_seed(seed), threads, report)

    method = choice("method", method or "wavegan", GENERATORS)
    if count is not None:
        raise InputError("--count is for sampling a generator; first learn one from this corpus, with -o gan.h5")
    if given and method == "bsar":
        raise InputError(f"{given[0]} is for a WaveGAN; bsar is fitted in one pass")
    corpus = Signals(source)
    if method == "wavegan":
        sizes = (64 if width is None else width, 64 if batch is None else batch)
        return _train(corpus, *sizes, steps, max_time, output, resume, report, seed, threads, device)
    seed, file = settle_seed(seed), None if output is None else Output.at(output)
    header = _header(corpus, seed=seed)
    if file:
        file.check(header.inputs)
    excerpts = _excerpts(corpus, "train", seed, FITTED_EXCERPTS, FITTED_BLOCKS * autoregressive.BLOCK)
    polynomials, gains = zip(*map(autoregressive.fit, excerpts), strict=True)
    weights = {"polynomials": np.array(polynomials), "gains": np.array(gains)}
    model = Model(header, {"generator": method}, weights, {}, np.zeros(0, np.uint64))
    if file:
        model.save(file)
    return model


def _header(corpus: Signals, **options: object) -> Header:
    blank = Header("model", RATE, np.zeros((0, 3)))
    return blank.after("synth", "model", corpus.paths, signals=corpus.names, **options)


def _excerpts(corpus: Signals, split: str, seed: int, count: int, samples: int) -> np.ndarray:
    """(count, samples), each with a peak of one."""
    choices = corpus.choose(Draws(seed, np.arange(count)), np.full(count, split))
    audio = np.concatenate([corpus.excerpt(choices, row, Span(RATE, samples)) for row in range(count)])
    return audio / np.maximum(np.abs(audio).max(axis=1, keepdims=True), 1e-9)


def _train(
    corpus: Signals,
    width: int,
    batch: int,
    steps: int | None,
    max_time: float | None,
    output: Location | Output | None,
    resume: bool,
    report: Report,
    seed: int | None,
    threads: int | None,
    device: str,
) -> Model:
    from bltools.models.adversarial import Adversarial
    from bltools.models.network import seeded, torch_threads
    from bltools.models.team import Team
    from bltools.models.training import Limits
    from bltools.stages.course import Course

    within("--width", width, 1, 128)
    within("--batch", batch, 1, 1024)
    course, place = Course(output, resume, Team()), network_device(device)
    (steps, max_time), seed = course.stops(steps, max_time), settle_seed(seed, course.spare_seed)
    header = _header(corpus, steps=steps, max_time=max_time, batch=batch, seed=seed)
    with torch_threads(threads), seeded(seed):
        model = course.run(
            Model(header, {"generator": "wavegan", "width": width}, {}, {}, np.zeros(0, np.uint64)),
            lambda: Adversarial(partial(_excerpts, corpus), width, batch, seed, place),
            Limits.of(steps, max_time, PAPER_STEPS),
            lambda s: report(s.progress, f"step {s.step:,}, {s.best('spectral_distance'):.1f} dB from the corpus"),
        )
    start, *_, end = model.curves["spectral_distance"]
    log.warning("its spectra were %.1f dB from the corpus's, and are now %.1f dB", start, end)
    return model


def _sample(model: Model, folder: Path, count: int, seed: int, threads: int | None, report: Report) -> Path:
    within("--count", count, 1, 1e6)
    if "generator" not in model.config:
        raise InputError(f"{model.header.name} finds directions and makes no sound; give bl synth a folder of audio")
    draws = Draws(seed, np.arange(count))
    is_fitted = choice("generator", model.config["generator"], GENERATORS) == "bsar"
    with new_folder(folder, count * 128_000) as unfinished:
        for index, sound in enumerate(
            _excited(model.weights, draws) if is_fitted else _generated(model, draws, threads)
        ):
            write_audio(unfinished / f"{index:06d}.wav", sound / max(1, np.abs(sound).max()), RATE)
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
