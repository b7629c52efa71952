"""Networks from model files. A file holds only numbers and JSON, so opening one runs no code."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch

from bltools.devices import network_device
from bltools.errors import InputError, choice
from bltools.localize.estimator import Estimator, Sources
from bltools.models.beamlearning import BeamLearning
from bltools.models.network import Network
from bltools.models.phase_cnn import PhaseCnn
from bltools.models.plugged import Plugged, find, is_plugged
from bltools.models.steered import Steered
from bltools.storage.files import Header, Model

Module = TypeVar("Module", bound=torch.nn.Module)

ARCHITECTURES = ("beamlearning", "phase-cnn", "steered")


def build(arch: str, header: Header, **config: Any) -> Network:
    if is_plugged(arch):
        return Plugged(header.mics, header.sample_rate, make=find(arch), **config)
    if choice("architecture", arch, ARCHITECTURES) == "steered":
        return Steered(**config)
    return (BeamLearning if arch == "beamlearning" else PhaseCnn)(header.mics, header.sample_rate, **config)


def restore(model: Model, arch: str | None = None) -> Network:
    """A user's own module is imported only from `arch`, and never from what the file says."""
    config, own = dict(model.config), str(model.config.get("arch"))
    if "generator" in config:
        raise InputError(f"{model.header.name} makes sound and finds no directions; give it to bl synth")
    if is_plugged(own) and not is_plugged(arch or ""):
        raise InputError(f"{model.header.name} needs code of its own; if you trust that code, give --arch {own}")
    if arch and not is_plugged(own) and arch.lower() != own:
        raise InputError(f"{model.header.name} is a {own} model; leave out --arch")
    config.pop("arch", None)
    return fill(model, lambda: build(arch or own, model.header, **config))


def fill(model: Model, make: Callable[[], Module]) -> Module:
    if not all(np.isfinite(weights).all() for weights in model.weights.values()):
        raise InputError(f"{model.header.name} has NaN or infinite weights; its training diverged")
    try:
        module = make()
        module.load_state_dict({name: torch.from_numpy(weights) for name, weights in model.weights.items()})
    except (KeyError, TypeError, RuntimeError) as error:
        name = model.header.name
        raise InputError(f"{name}: its weights do not fit its architecture; the file is damaged") from error
    return module


class Learnt:
    """A trained network as a method of localization."""

    def __init__(self, model: Model, name: str, device: str, sources: Sources, arch: str | None = None) -> None:
        self._arguments = replace(model, seen=model.seen[:0], state={}), name, device, sources, arch
        self.network = restore(model, arch).to(network_device(device))
        self.network.freeze()
        self.name, self.sources = name, sources
        if sources.most > self.network.most_sources:
            raise InputError(
                f"--sources is {sources}, but {name} finds at most {self.network.most_sources}; "
                "the built-in model finds 4, and bl baseline 8"
            )
        self.min_confidence = self.network.min_confidence
        self.needs_every_mic = not self.network.suits_any_array

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker builds the network anew, on its own device."""
        return _on_worker, self._arguments

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> Estimator:
        return self.network.estimator(mics - mics.mean(axis=0), sample_rate, samples, self.sources)


def _on_worker(*arguments: Any) -> Learnt:
    torch.set_num_threads(1)  # as on this machine, each batch has one
    return Learnt(*arguments)
