"""Clips or a scene in, a model out."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bltools.devices import network_device
from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.localize.estimator import ONE_SOURCE
from bltools.models.batches import Batches, Corruption
from bltools.models.beamlearning import SIZES, BeamLearning
from bltools.models.frames import TARGETS, FrameNetwork
from bltools.models.network import Network, Regimen, seeded, torch_threads
from bltools.models.phase_cnn import PhaseCnn
from bltools.models.plugged import USUAL_FRAME, find, is_plugged
from bltools.models.saved import ARCHITECTURES, build, open_model, restore
from bltools.models.steered import Steered
from bltools.models.supervised import Supervised
from bltools.models.team import Team
from bltools.models.training import Limits, Status
from bltools.signals import sensors
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec
from bltools.stages.course import Course
from bltools.stages.supplies import AnySupply, open_supply
from bltools.storage.files import Location, Model, Records
from bltools.storage.output import Output

log = logging.getLogger(__name__)

LEVEL_ENOUGH = 10
"""Sources that all lie within so many degrees of the horizon teach nothing about elevation."""


def train(
    *data: Location | Records | dict[str, Any],
    arch: str | None = None,
    task: str | None = None,
    classes: int | None = None,
    target: str | None = None,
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
    resume: bool = False,
    report: Callable[[Status], None] = lambda status: None,
    seed: int | None = None,
    threads: int | None = None,
    workers: int = 0,
    device: str = "auto",
) -> Model:
    """Train on files of clips, or on a scene that is simulated with `signals` as training goes.

    The weights with the least validation loss are kept, and written to `output` if that is given. A run
    that was stopped can then `resume`. Under torchrun, each process adds a batch of its own to each step.
    """
    within("--workers", workers, 0, 256)
    sensors.check_mismatch(gain_error, phase_error)
    levels, place = None if snr is None else Snr.parse(snr), network_device(device)
    team, start = Team.join(place), None if init is None else open_model(init)
    course = Course(output, resume, team)
    if team.size > 1 and any(source == "-" for source in data):
        raise InputError("processes cannot share standard input; name the files or the scene to train on")
    steps, max_time = course.stops(steps, max_time)
    supply = open_supply(data, signals, interferers, sir, seed, course.spare_seed)
    header, seed = supply.header, supply.seed

    named = arch if not arch or is_plugged(arch) else choice("architecture", arch, ARCHITECTURES)
    old = restore(start, named) if start else None
    arch = named or (start.config["arch"] if start else "beamlearning")
    with seeded(seed):
        network = _network(arch, _Head(task, classes, target), size, supply, old)
    regimen = _regimen(network, supply, start)

    ambiences = [Ambience(kind, len(header.mics)) for kind in ([noise] if isinstance(noise, str) else noise)]
    corruption = Corruption(levels, ambiences, gain_error, phase_error)
    inputs = [path for ambience in ambiences for path in ambience.paths] + list(start.header.inputs if start else ())
    options: dict[str, Any] = {
        "snr": snr,
        "noise": noise,
        "gain_error": gain_error,
        "phase_error": phase_error,
        "steps": steps,
    }
    options |= {"max_time": max_time, "init": start and start.header.history, "seed": seed}
    header = header.after("train", "model", inputs, **options, **{"processes": team.size} if team.size > 1 else {})

    seen = np.union1d(supply.fingerprints, start.seen) if start else np.unique(supply.fingerprints)
    batches = Batches(supply, regimen, corruption, seed, rank=team.rank)
    blank, limits = (
        Model(header, {"arch": arch, **network.config}, {}, {}, seen),
        Limits.of(steps, max_time, regimen.steps),
    )
    with torch_threads(threads), seeded(seed):
        model = course.run(blank, lambda: Supervised(network.to(place), batches, limits, workers, team), limits, report)
    if team.leads:
        error = model.curves["validation_error"][model.curves["validation_loss"].argmin()]
        log.warning("mean validation error: %.1f° after %d steps", error, model.curves["step"][-1])
    return model


def _regimen(network: Network, supply: AnySupply, start: Model | None) -> Regimen:
    """How to train, after checking that the network can take these clips."""
    header = supply.header
    regimen = network.regimen(header.sample_rate, supply.longest)
    samples = regimen.shapes[0][1]
    network.estimator(header.mics, header.sample_rate, samples, ONE_SOURCE)
    if supply.sources > network.most_sources:
        raise InputError(
            f"{header.name} has {supply.sources} sources in a record, but this network learns to find "
            f"{network.most_sources}; --arch steered finds up to {Steered.most_sources}"
        )
    if not network.suits_any_array:
        if supply.draws_arrays:
            raise InputError("this network is tied to one array, but the scene draws arrays; use --arch steered")
        if start and (header.sample_rate != start.header.sample_rate or (supply.longest or samples) < samples):
            rate = start.header.sample_rate
            raise InputError(f"{start.header.name} needs clips of at least {samples} samples at {rate} Hz")
    if start:
        return replace(
            regimen, learning_rate=regimen.learning_rate / 5, final_rate=regimen.final_rate and regimen.final_rate / 5
        )
    return regimen


@dataclass(frozen=True)
class _Head:
    """The options that say what a network tied to one array answers with."""

    task: str | None
    classes: int | None
    target: str | None

    def config(self, supply: AnySupply, usual_task: str) -> dict[str, Any]:
        is_line, classes = Ambiguity(supply.header.mics).is_line, self.classes
        implied = "classification" if classes is not None or self.target else usual_task
        if choice("task", self.task or implied, ("regression", "classification")) == "classification":
            classes = 36 + is_line if classes is None else classes
            within("--classes", classes, 2, 3600)
        elif classes is not None or self.target:
            raise InputError(f"--{'target' if self.target else 'classes'} needs --task classification")
        elevation = classes is None and supply.steepest > LEVEL_ENOUGH and not is_line
        return {
            "classes": classes,
            "target": choice("target", self.target or "one-hot", TARGETS),
            "elevation": elevation,
        }


def _network(arch: str, head: _Head, size: str | None, supply: AnySupply, old: Network | None) -> Network:
    """New, or like `old`; but then with a new last layer if the options ask for another answer."""
    header, has_head = supply.header, head != _Head(None, None, None)
    if len(header.mics) < 2:
        raise InputError("a direction needs at least two microphones")
    if has_head and arch == "steered":
        raise InputError("--task, --classes and --target do not apply to the steered architecture")
    if size and arch != "beamlearning":
        raise InputError(f"--size does not apply to the {arch} architecture")
    if old:
        if size not in (None, old.config.get("size")):
            raise InputError("--init settles the size; leave that option out")
        if not has_head:
            return old
        if not isinstance(old, BeamLearning | PhaseCnn):
            raise InputError("--init settles the task of a module of your own; leave those options out")
        config = old.config | head.config(supply, "classification")
        network = build(arch, replace(header, mics=old.mics, sample_rate=old.sample_rate), **config)
        assert isinstance(network, FrameNetwork)
        network.inherit(old)
        return network
    if arch == "steered":
        return build(arch, header)
    if is_plugged(arch):
        frame = getattr(find(arch), "frame", min(USUAL_FRAME, supply.longest or USUAL_FRAME))
        within(f"the frame of {arch}", frame, 1, supply.longest or 1e6, " samples, the clips' length")
        return build(arch, header, frame=frame, **head.config(supply, "regression"))
    if arch == "phase-cnn":
        frame = PhaseCnn.default_frame(header.sample_rate)
        if (supply.longest or frame) < frame or len(header.mics) > frame // 2:
            raise InputError(f"phase-cnn needs clips of at least {frame} samples, and at most {frame // 2} microphones")
        return build(arch, header, frame=frame, **head.config(supply, "classification"))
    size = choice("size", size or "small", SIZES)
    frame = min(BeamLearning.default_frame(size, header.sample_rate), supply.longest or sys.maxsize)
    return build(arch, header, size=size, frame=frame, **head.config(supply, "regression"))
