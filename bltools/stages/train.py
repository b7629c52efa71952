"""Clips or a scene in, a model out."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bltools.acoustics.scene import load_scene
from bltools.chance import settle_seed
from bltools.devices import network_device
from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.models.batches import Batches, Corruption
from bltools.models.beamlearning import SIZES, BeamLearning
from bltools.models.network import Network, torch_threads
from bltools.models.saved import ARCHITECTURES, open_model, restore
from bltools.models.steered import Steered
from bltools.models.training import Status, fit
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec
from bltools.signals.sources import Signals
from bltools.stages.supplies import SimulatedSupply, StoredSupply
from bltools.storage import hdf5
from bltools.storage.files import Header, Location, Model, Records, load_records
from bltools.storage.output import Output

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

    The weights with the least validation error are kept, and written to `output` if that is given.
    """
    within("--steps", 1 if steps is None else steps, 1, 1e9)
    within("--max-time", 1 if max_time is None else max_time, 0.1, 1e8, " seconds")
    within("--workers", workers, 0, 256)
    within("--gain-error", gain_error, 0, 20, " dB")
    within("--phase-error", phase_error, 0, 180, " degrees")
    seed, place = settle_seed(seed), network_device(device)
    levels = None if snr is None else Snr.parse(snr)
    start = None if init is None else open_model(init)

    supply: SimulatedSupply | StoredSupply
    if _is_scene(data):
        supply, header = _simulated(data, signals, interferers, sir, seed)
        longest, elevations = None, supply.clips("train", 0, 64, 64).directions[:, 2]
    elif signals or interferers:
        raise InputError("--signals is for training on a scene; clips already have their sound")
    else:
        supply = StoredSupply(load_records(data, "clips"), seed)  # type: ignore[arg-type]
        header, longest = supply.header, supply.shape[2]
        elevations = np.sin(np.radians(np.nan_to_num(supply.labels.get("elevation", np.zeros(1)))))
    if len(header.mics) < 2:
        raise InputError("a direction needs at least two microphones")

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        if start is None:
            arch = choice("architecture", arch or "beamlearning", ARCHITECTURES)
            is_level = np.abs(elevations).max() <= np.sin(np.radians(LEVEL_ENOUGH)) + 1e-9
            network = _build(arch, task, classes, size, header, longest, is_level)
        elif task or classes or size or arch not in (None, start.config["arch"]):
            raise InputError("--init settles the architecture, task and size; leave those options out")
        else:
            arch, network = start.config["arch"], restore(start)
    if isinstance(supply, SimulatedSupply) and supply.scene.array.random and not network.suits_any_array:
        raise InputError(f"{arch} is tied to one array, but the scene draws arrays; use --arch steered")
    regimen = network.regimen(header.sample_rate, longest)
    network.estimator(header.mics, header.sample_rate, regimen.shapes[0][1])
    if start is not None:
        if not network.suits_any_array and (
            header.sample_rate != start.header.sample_rate or (longest or 1e9) < regimen.shapes[0][1]
        ):
            raise InputError(f"{start.header.name} needs clips at its own sample rate, and no shorter than its frame")
        regimen = replace(regimen, learning_rate=regimen.learning_rate / 3)

    ambiences = [Ambience(kind, len(header.mics)) for kind in ([noise] if isinstance(noise, str) else noise)]
    corruption = Corruption(levels, ambiences, gain_error, phase_error)
    inputs = [path for ambience in ambiences for path in ambience.paths] + list(start.header.inputs if start else ())
    options: dict[str, Any] = {"snr": snr, "noise": noise, "gain_error": gain_error, "phase_error": phase_error}
    options |= {"init": start and start.header.history, "steps": steps, "max_time": max_time, "seed": seed}
    header = header.after("train", "model", inputs, **options)
    target = None if output is None else Output.at(output)
    if target:
        target.check(header.inputs, 8 * sum(parameter.numel() for parameter in network.parameters()))

    seen = start.seen if start else np.zeros(0, np.uint64)
    if isinstance(supply, StoredSupply):
        seen = np.union1d(seen, supply.fingerprints)
    training, validation = (Batches(supply, regimen, corruption, seed, split) for split in ("train", "validation"))
    steps = steps or (None if max_time else regimen.steps)
    with torch_threads(threads):
        for result in fit(network.to(place), training, validation, steps, max_time, workers, report):
            curves = {name: np.array(values) for name, values in result.curves.items()}
            model = Model(header, {"arch": arch, **network.config}, result.weights, curves, seen)
            if target and target.checkpoint:
                model.save(target.checkpoint)
    log.warning("mean validation error: %.1f° after %d steps", result.error, curves["step"][-1])
    if target:
        model.save(target)
        if target.checkpoint:
            target.checkpoint.unlink()
    return model


def _is_scene(data: Location | Records | dict[str, Any]) -> bool:
    if isinstance(data, Records | dict):
        return isinstance(data, dict)
    if data == "-":
        return not sys.stdin.isatty() and sys.stdin.buffer.peek(1)[:1] not in (b"", hdf5.SIGNATURE[:1])  # type: ignore[union-attr]
    return not hdf5.is_hdf5(Path(data))


def _simulated(
    data: Any, signals: Any, interferers: Any, sir: SnrSpec | None, seed: int
) -> tuple[SimulatedSupply, Header]:
    scene, text = load_scene(data)
    supply = SimulatedSupply(scene, Signals(signals), Signals(interferers) if interferers else None, sir, seed)
    files = [Path(path) for path in (data, scene.array.file) if path and not isinstance(path, dict)]
    header = Header("rirs", scene.sample_rate, supply.simulator.mics).after("rir", "rirs", files, scene=text, seed=seed)
    options: dict[str, Any] = {"signals": supply.signals.names}
    if supply.interferers:
        options |= {"interferers": supply.interferers.names, "sir": sir}
    return supply, header.after("mix", "clips", supply.signals.paths, **options, seed=seed)


def _build(
    arch: str,
    task: str | None,
    classes: int | None,
    size: str | None,
    header: Header,
    longest: int | None,
    is_level: bool,
) -> Network:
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
    frame = min(BeamLearning.default_frame(size, header.sample_rate), longest or sys.maxsize)
    elevation = task == "regression" and not is_level and not Ambiguity(header.mics).is_line
    return BeamLearning(header.mics, header.sample_rate, size=size, frame=frame, classes=classes, elevation=elevation)
