"""A model as an ONNX graph, from one window of audio to directions."""

import logging
import warnings

import numpy as np
import torch

from bltools.errors import InputError, within
from bltools.extras import need
from bltools.localize.estimator import Sources
from bltools.models.frames import FrameNetwork
from bltools.models.saved import Learnt
from bltools.models.steered_estimator import LONGEST_SECONDS, SteeredEstimator
from bltools.storage.files import Model

USUAL_WINDOW = 0.25


class Graph(torch.nn.Module):
    """From audio (mics, samples) to azimuth, elevation and confidence, each (sources,)."""

    def __init__(self, method: Learnt, mics: np.ndarray, rate: int, samples: int) -> None:
        super().__init__()
        self.network, self.estimator = method.network, method.estimator(mics, rate, samples)

    def forward(self, audio: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        network, estimator = self.network, self.estimator
        if isinstance(estimator, SteeredEstimator):
            (x, y, z, confidence), ambiguity = estimator.search(audio[None])[0].T, estimator.spectra.steering.ambiguity
            has_elevation = True
        else:
            assert isinstance(network, FrameNetwork)
            ambiguity, has_elevation = network.ambiguity, network.elevation
            direction, confidence = network.pointing(network.chances(audio[None]))
            x, y, z = direction.T
        nothing = torch.where((confidence > 0) & (audio.max() > audio.min()), 0, torch.nan)
        azimuth = (torch.atan2(y, x) * (180 / np.pi) + 360) % 360
        elevation = torch.atan2(z, (x * x + y * y).sqrt()) * (180 / np.pi)
        elevation = elevation if ambiguity.measures_elevation(has_elevation) else elevation * torch.nan
        return azimuth + nothing, elevation + nothing, confidence


def to_onnx(model: Model, mics: np.ndarray | None, rate: int | None, window: float | None, sources: int | str) -> bytes:
    need("onnxscript", "onnx")
    method = Learnt(model, model.header.name, "cpu", Sources.parse(sources))
    network, own_rate = method.network, model.header.sample_rate
    if isinstance(network, FrameNetwork):
        if rate not in (None, own_rate) or window is not None:
            raise InputError(
                f"{method.name} takes {network.frame} samples at {own_rate} Hz; leave out --rate and --window"
            )
        mics, rate, samples = network.mics if mics is None else mics, own_rate, network.frame
    elif mics is None:
        raise InputError("say which array the exported model is for, as in --array uma8")
    else:
        rate, window = own_rate if rate is None else rate, USUAL_WINDOW if window is None else window
        within("--rate", rate, 4000, 384_000)
        within("--window", window, 0.016, 1.1 * LONGEST_SECONDS, " seconds")
        samples = round(window * rate)
    graph, noise = Graph(method, mics, rate, samples).eval(), torch.linspace(0, 1e3, len(mics) * samples).sin()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        names = ["azimuth", "elevation", "confidence"]
        program = torch.onnx.export(
            graph, (noise.view(len(mics), -1),), input_names=["audio"], output_names=names, dynamo=True, verbose=False
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this installation
    for key, value in {"sample_rate": rate, "mics": mics.tolist()}.items():
        proto.metadata_props.add(key=key, value=str(value))
    return proto.SerializeToString()
