"""BeamLearning (Pujol, Bavu and Garcia): learnt filterbanks on raw audio, their energies, and a dense layer."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bltools.errors import InputError
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import describe
from bltools.geometry.directions import unit
from bltools.localize.estimator import Estimates
from bltools.models.network import Batch, Network, Regimen
from bltools.storage.audio import resample

SIZES = {"small": (1, 32), "paper": (3, 128)}
"""Filterbanks, and channels in each."""

DILATIONS = (1, 2, 4, 8, 16, 32)
MULTIPLIER = 4
PAPER_FRAME, PAPER_RATE = 1024, 44100
SMALL_RATE = 14000
"""The small network works at the lowest whole fraction of the sample rate that is at least this."""


class Layer(nn.Module):
    """A depthwise and a pointwise convolution, a norm over channels, tanh, and a residual connection."""

    def __init__(self, inputs: int, outputs: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.depthwise = nn.Parameter(torch.randn(inputs, MULTIPLIER, 3) / 3**0.5)
        self.depthwise_bias = nn.Parameter(torch.zeros(inputs * MULTIPLIER))
        self.pointwise = nn.Linear(inputs * MULTIPLIER, outputs)
        self.norm = nn.LayerNorm(outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """(frames, samples, channels). With no padding, it gives only the samples that the paper's crop keeps."""
        # The two convolutions are linear, so they fold into one, which does less work and keeps less in memory.
        mixing = self.pointwise.weight.unflatten(1, (-1, MULTIPLIER))
        weight = torch.einsum("ocm,cmk->ock", mixing, self.depthwise)[:, :, None]
        bias = self.pointwise(self.depthwise_bias)
        y = functional.conv2d(x[:, None].permute(0, 3, 1, 2), weight, bias, dilation=(1, self.dilation))
        y = torch.tanh(self.norm(y.permute(0, 2, 3, 1).squeeze(1)))
        return y + x[:, self.dilation : -self.dilation] if x.shape[2] == y.shape[2] else y


class BeamLearning(Network):
    """Tied to one array. `classes` is None for regression, which gives a vector with or without `elevation`."""

    def __init__(
        self, mics: np.ndarray, sample_rate: int, *, size: str, frame: int, classes: int | None, elevation: bool
    ) -> None:
        super().__init__()
        self.config = {"size": size, "frame": frame, "classes": classes, "elevation": elevation}
        self.mics, self.sample_rate, self.frame, self.size = mics, sample_rate, frame, size
        self.ambiguity, self.is_classifier, self.elevation = Ambiguity(mics), classes is not None, elevation
        axes = np.eye(3) if elevation else self.ambiguity.plane
        self.outputs = axes if classes is None else self.ambiguity.classes(classes)
        """The unit vector that each output stands for."""

        banks, channels = SIZES[size]
        self.stride = 1 if size == "paper" else max(1, sample_rate // SMALL_RATE)
        self.context = 2 * banks * sum(DILATIONS) * self.stride
        if frame < self.shortest:
            raise InputError(f"the {size} BeamLearning needs clips of at least {self.shortest} samples, not {frame}")
        widths = [len(mics)] + [channels] * (banks * len(DILATIONS))
        self.filterbanks = nn.Sequential(*map(Layer, widths, widths[1:], DILATIONS * banks))
        self.norm = nn.LayerNorm(channels)
        self.dense = nn.Linear(channels, len(self.outputs))
        if size == "paper":
            for name, parameter in self.named_parameters():
                if "norm" not in name:
                    nn.init.trunc_normal_(parameter, std=0.1, a=-0.2, b=0.2)

    @staticmethod
    def default_frame(size: str, sample_rate: int) -> int:
        """The paper's 1024 samples; for the small network, as long a time as they last at the paper's rate."""
        return PAPER_FRAME if size == "paper" else max(384, round(PAPER_FRAME * sample_rate / PAPER_RATE))

    @property
    def shortest(self) -> int:
        return self.context + 32 * self.stride

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(frames, outputs) from (frames, mics, samples) at any level."""
        x = frames - frames.mean(dim=2, keepdim=True)
        if self.stride > 1:
            lags = torch.arange(-8 * self.stride, 8 * self.stride + 1, device=x.device) / self.stride
            lowpass = (torch.sinc(0.9 * lags) * torch.cos(lags * np.pi / 16) ** 2).expand(x.shape[1], 1, -1)
            x = functional.conv1d(x, lowpass, stride=self.stride, padding=8 * self.stride, groups=x.shape[1])
        x = x / x.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-20)
        energy = self.filterbanks(x.transpose(1, 2).contiguous()).square().mean(dim=1)
        return self.dense(functional.selu(self.norm(energy)))

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        if self.size == "paper":
            return Regimen(((100, self.frame),), steps=57_600, is_published=True, learning_rate=1e-3)
        return Regimen(((32, self.frame),), steps=5000)

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        out, outputs = self(self.tensor(batch.audio)), self.tensor(self.outputs)
        target = self.tensor(self.ambiguity.fold(batch.directions)) @ outputs.T
        if self.is_classifier:
            return functional.cross_entropy(out, target.argmax(dim=1)), outputs[out.argmax(dim=1)]
        return (out - functional.normalize(target)).norm(dim=1).mean(), out @ outputs

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> "FrameEstimator":
        if mics.shape != self.mics.shape or np.abs(mics - self.mics).max() > 0.02 * np.abs(self.mics).max():
            other = ", in another order or orientation" * (describe(mics) == describe(self.mics))
            raise InputError(
                f"the model was trained for {describe(self.mics)}, but the input has {describe(mics)}{other}; "
                "train on this array, or leave out --model"
            )
        if samples * self.sample_rate / sample_rate < self.shortest:
            raise InputError(f"this model needs windows of at least {self.shortest / self.sample_rate:.3g} s")
        return FrameEstimator(self, sample_rate)


class FrameEstimator:
    """Pools the frames of a window, the louder with more weight. The evidence is (windows, outputs + 1)."""

    def __init__(self, network: BeamLearning, sample_rate: int) -> None:
        self.network, self.sample_rate = network, sample_rate

    @torch.inference_mode()
    def gather(self, windows: np.ndarray) -> np.ndarray:
        network = self.network
        windows = resample(windows, self.sample_rate, network.sample_rate)
        size = min(network.frame, windows.shape[2])
        count = 1 + -(-(windows.shape[2] - size) // (size - network.context))
        starts = np.linspace(0, windows.shape[2] - size, count).astype(int)
        frames = np.lib.stride_tricks.sliding_window_view(windows, size, axis=2).swapaxes(1, 2)[:, starts]
        flat = network.tensor(frames).flatten(0, 1)
        out = torch.cat([network(part) for part in flat.split(1024 if flat.is_cuda else 16)])
        out = functional.pad(out.softmax(dim=1) if network.is_classifier else out, (0, 1), value=1)
        weights = flat.std(dim=2).mean(dim=1, keepdim=True)
        return (out * weights).unflatten(0, (-1, count)).sum(dim=1).double().cpu().numpy()

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def decide(self, evidence: np.ndarray) -> Estimates:
        network, mean = self.network, evidence[:, :-1] / np.maximum(evidence[:, -1:], 1e-300)
        if network.is_classifier:
            vectors, confidence = network.outputs[mean.argmax(axis=1)], mean.max(axis=1)
        else:
            vectors, confidence = unit(mean @ network.outputs), np.linalg.norm(mean, axis=1).clip(max=1)
        return Estimates(*network.ambiguity.report(vectors[:, None], network.elevation), confidence[:, None])
