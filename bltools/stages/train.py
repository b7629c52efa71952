"""Clips or a scene in, a model out."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from bltools.devices import network_device
from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.models.batches import Batches, Corruption
from bltools.models.beamlearning import SIZES, BeamLearning
from bltools.models.network import Network, Regimen, torch_threads
from bltools.models.saved import ARCHITECTURES, open_model, restore
from bltools.models.steered import Steered
from bltools.models.training import Status, fit
from bltools.signals import sensors
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec
from bltools.stages.supplies import SimulatedSupply, StoredSupply, open_supply
from bltools.storage.files import Location, Model, Records
from bltools.storage.output import Output, checkpoint

log = logging.getLogger(__name__)

LEVEL_ENOUGH = 10
"""Sources that all lie within so many degrees of the horizon teach nothing about elevation."""


def train(
    data: Location | Records | dict[str, Any],
    *,
    arch: str | None = None,
    task: str | None = None,
    classes: int | None = None,
    size: str | None = None,
    init: Location | Model | None = None,
    signals: Sequence[Location] | Location = (),
    interferers: Sequence[Location] | Location = (),
    sir: SnrSpec | None = None,
    snr: SnrSpec | None = None,
    noise: Sequence[Location] | str = ("white",),
    gain_error: float = 0,
    phase_error: float = 0,
    steps: int | None = None,
    max_time: float | None = None,
    output: Location | Output | None = None,
    report: Callable[[Status], None] = lambda status: None,
    seed: int | None = None,
    threads: int | None = None,
    workers: int = 0,
    device: str = "auto",
) -> Model:
    """Train on clips, or on a scene that is simulated with `signals` as training goes.

    The weights with the least validation loss are kept, and written to `output` if that is given.
    """
    within("--steps", 1 if steps is None else steps, 1, 1e9)
    within("--max-time", 1 if max_time is None else max_time, 0.1, 1e8, " seconds")
    within("--workers", workers, 0, 256)
    sensors.check_mismatch(gain_error, phase_error)
    levels, place = None if snr is None else Snr.parse(snr), network_device(device)
    start = None if init is None else open_model(init)
    supply = open_supply(data, signals, interferers, sir, seed)
    header, seed = supply.header, supply.seed

    if start is None:
        arch = choice("architecture", arch or "beamlearning", ARCHITECTURES)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            network = _build(arch, task, classes, size, supply)
    elif task or classes or size or arch not in (None, start.config["arch"]):
        raise InputError("--init settles the architecture, task and size; leave those options out")
    else:
        arch, network = start.config["arch"], restore(start)
    regimen = _regimen(network, supply, start)

    ambiences = [Ambience(kind, len(header.mics)) for kind in ([noise] if isinstance(noise, str) else noise)]
    corruption = Corruption(levels, ambiences, gain_error, phase_error)
    inputs = [path for ambience in ambiences for path in ambience.paths] + list(start.header.inputs if start else ())
    options = {"snr": snr, "noise": noise, "gain_error": gain_error, "phase_error": phase_error, "steps": steps}
    header = header.after(
        "train", "model", inputs, **options, max_time=max_time, init=start and start.header.history, seed=seed
    )
    target = None if output is None else Output.at(output)
    if target:
        target.check(header.inputs, 8 * sum(parameter.numel() for parameter in network.parameters()))

    seen = np.union1d(supply.fingerprints, start.seen) if start else np.unique(supply.fingerprints)
    training, validation = (Batches(supply, regimen, corruption, seed, split) for split in ("train", "validation"))
    steps = steps or (None if max_time else regimen.steps)
    with torch_threads(threads), checkpoint(target) as so_far:
        for result in fit(network.to(place), training, validation, steps, max_time, workers, report):
            curves = {name: np.array(values) for name, values in result.curves.items()}
            model = Model(header, {"arch": arch, **network.config}, result.weights, curves, seen)
            if so_far:
                model.save(so_far)
        log.warning("mean validation error: %.1f° after %d steps", result.error, curves["step"][-1])
        if target:
            model.save(target)
    return model


def _regimen(network: Network, supply: SimulatedSupply | StoredSupply, start: Model | None) -> Regimen:
    """How to train, after checking that the network can take these clips."""
    header = supply.header
    regimen = network.regimen(header.sample_rate, supply.longest)
    samples = regimen.shapes[0][1]
    network.estimator(header.mics, header.sample_rate, samples)
    if not network.suits_any_array:
        if supply.draws_arrays:
            raise InputError("this network is tied to one array, but the scene draws arrays; use --arch steered")
        if start and (header.sample_rate != start.header.sample_rate or (supply.longest or samples) < samples):
            rate = start.header.sample_rate
            raise InputError(f"{start.header.name} needs clips of at least {samples} samples at {rate} Hz")
    return replace(regimen, learning_rate=regimen.learning_rate / 5) if start else regimen


def _build(
    arch: str, task: str | None, classes: int | None, size: str | None, supply: SimulatedSupply | StoredSupply
) -> Network:
    header = supply.header
    if len(header.mics) < 2:
        raise InputError("a direction needs at least two microphones")
    if arch == "steered":
        if task or classes or size:
            raise InputError("--task, --classes and --size do not apply to the steered architecture")
        return Steered()
    task = choice("task", task or ("classification" if classes else "regression"), ("regression", "classification"))
    size = choice("size", size or "small", SIZES)
    if task == "regression" and classes is not None:
        raise InputError("--classes needs --task classification")
    if task == "classification":
        classes = 36 if classes is None else classes
        within("--classes", classes, 2, 3600)
    frame = min(BeamLearning.default_frame(size, header.sample_rate), supply.longest or sys.maxsize)
    elevation = task == "regression" and supply.steepest > LEVEL_ENOUGH and not Ambiguity(header.mics).is_line
    return BeamLearning(header.mics, header.sample_rate, size=size, frame=frame, classes=classes, elevation=elevation)
