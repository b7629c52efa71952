"""Clips or a scene in, a model out."""

import logging
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bltools.devices import network_device
from bltools.errors import InputError, within
from bltools.models.batches import Batches, Corruption
from bltools.models.builtin import open_model
from bltools.signals import sensors
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, SnrSpec
from bltools.stages.supplies import open_data, open_supply
from bltools.storage.files import Location, Model, Records
from bltools.storage.output import Output

if TYPE_CHECKING:
    from bltools.models.training import Status

log = logging.getLogger(__name__)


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
    report: Callable[["Status"], None] = lambda status: None,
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
    if "-" in data and "TORCHELASTIC_RUN_ID" in os.environ:
        raise InputError("processes cannot share standard input; name the files or the scene to train on")
    levels, start = None if snr is None else Snr.parse(snr), None if init is None else open_model(init)
    opened = open_data(data)
    # Bad input has been refused by now, without the seconds that torch takes to load.
    from bltools.models.choosing import Head, network_for, regimen_for
    from bltools.models.network import seeded, torch_threads
    from bltools.models.supervised import Supervised
    from bltools.models.team import Team
    from bltools.models.training import Limits
    from bltools.stages.course import Course

    team = Team.join(place := network_device(device))
    course = Course(output, resume, team)
    steps, max_time = course.stops(steps, max_time)
    supply = open_supply(opened, signals, interferers, sir, seed, course.spare_seed)
    header, seed = supply.header, supply.seed
    with seeded(seed):
        arch, network = network_for(supply, arch, Head(task, classes, target), size, start)
    regimen = regimen_for(network, supply, start)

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
    blank = Model(header, {"arch": arch, **network.config}, {}, {}, seen)
    limits = Limits.of(steps, max_time, regimen.steps)
    with torch_threads(threads), seeded(seed):
        model = course.run(blank, lambda: Supervised(network.to(place), batches, limits, workers, team), limits, report)
    if team.leads:
        error = model.curves["validation_error"][model.curves["validation_loss"].argmin()]
        log.warning("mean validation error: %.1f° after %d steps", error, model.curves["step"][-1])
    return model
