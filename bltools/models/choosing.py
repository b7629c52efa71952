"""The network and the regimen that the options of a training run ask for."""

import sys
from dataclasses import dataclass, replace
from typing import Any

from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.localize.estimator import ONE_SOURCE
from bltools.models.batches import Regimen, Supply
from bltools.models.beamlearning import SIZES, BeamLearning
from bltools.models.frames import TARGETS, FrameNetwork
from bltools.models.network import Network
from bltools.models.phase_cnn import PhaseCnn
from bltools.models.plugged import USUAL_FRAME, find, is_plugged
from bltools.models.saved import ARCHITECTURES, build, restore
from bltools.models.steered import Steered
from bltools.storage.files import Model

LEVEL_ENOUGH = 10
"""Sources that all lie within so many degrees of the horizon teach nothing about elevation."""


def network_for(
    supply: Supply, arch: str | None, head: "Head", size: str | None, start: Model | None
) -> tuple[str, Network]:
    """The architecture's name, and the network."""
    named = arch if not arch or is_plugged(arch) else choice("architecture", arch, ARCHITECTURES)
    old = restore(start, named) if start else None
    arch = named or (start.config["arch"] if start else "beamlearning")
    return arch, _new_or_old(arch, head, size, supply, old)


def regimen_for(network: Network, supply: Supply, start: Model | None) -> Regimen:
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
class Head:
    """The options that say what a network tied to one array answers with."""

    task: str | None
    classes: int | None
    target: str | None

    def config(self, supply: Supply, usual_task: str) -> dict[str, Any]:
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


def _new_or_old(arch: str, head: Head, size: str | None, supply: Supply, old: Network | None) -> Network:
    """New, or like `old`; but then with a new last layer if the options ask for another answer."""
    header, has_head = supply.header, head != Head(None, None, None)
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
