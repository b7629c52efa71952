"""Networks to and from model files. A file holds only numbers and JSON, so opening one runs no code."""

from pathlib import Path

import numpy as np
import torch

from bltools.errors import InputError, choice
from bltools.localize.estimator import Estimator
from bltools.models.beamlearning import BeamLearning
from bltools.models.network import Network
from bltools.models.steered import Steered
from bltools.storage.files import Location, Model, load_model

ARCHITECTURES = ("beamlearning", "steered")
BUILT_IN = Path(__file__).with_name("builtin.h5")


def open_model(source: Location | Model) -> Model:
    return load_model(BUILT_IN if source == "builtin" else source)


def restore(model: Model) -> Network:
    header, arguments = model.header, dict(model.config)
    try:
        if choice("architecture", arguments.pop("arch"), ARCHITECTURES) == "steered":
            network: Network = Steered(**arguments)
        else:
            network = BeamLearning(header.mics, header.sample_rate, **arguments)
        network.load_state_dict({name: torch.from_numpy(weights) for name, weights in model.weights.items()})
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{header.name}: its weights do not fit its architecture; the file is damaged") from error
    return network


class Learnt:
    """A trained network as a method of localization."""

    sources = 1

    def __init__(self, model: Model, name: str, device: str) -> None:
        self.network = restore(model).to(device).eval()
        self.name = name
        self.min_confidence = self.network.min_confidence
        self.needs_every_mic = not self.network.suits_any_array

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> Estimator:
        return self.network.estimator(mics - mics.mean(axis=0), sample_rate, samples)
