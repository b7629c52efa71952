"""BeamLearning (Pujol, Bavu and Garcia): learnt filterbanks on raw audio, their energies, and a dense layer."""

from itertools import repeat

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bltools.errors import InputError
from bltools.geometry.directions import SOUND_SPEED, to_vectors
from bltools.models.batches import Regimen
from bltools.models.frames import FrameNetwork
from bltools.models.network import half_precision, mean

SIZES = {"small": (1, 32), "medium": (1, 64), "paper": (3, 128)}
"""Filterbanks, and channels in each."""

DILATIONS = (1, 2, 4, 8, 16, 32)
MULTIPLIER = 4
PAPER_FRAME, PAPER_RATE = 1024, 44100
SMALL_RATE = 14000
"""The smaller networks work at the lowest whole fraction of the sample rate that is at least this."""


class Layer(nn.Module):
    """A depthwise and a pointwise convolution, a norm, tanh, and a residual connection."""

    def __init__(self, inputs: int, outputs: int, dilation: int, is_cropped: bool) -> None:
        super().__init__()
        self.dilation, self.is_cropped = dilation, is_cropped
        self.depthwise = nn.Parameter(torch.randn(inputs, MULTIPLIER, 3) / 3**0.5)
        self.depthwise_bias = nn.Parameter(torch.zeros(inputs * MULTIPLIER))
        self.pointwise = nn.Linear(inputs * MULTIPLIER, outputs)
        self.norm = nn.LayerNorm(outputs)

    def fold(self) -> tuple[torch.Tensor, ...]:
        """The two convolutions are linear, so they make one, which does less work and keeps less in memory."""
        mixing = self.pointwise.weight.unflatten(1, (-1, MULTIPLIER)).transpose(1, 2).contiguous()
        weight = (mixing[:, :, None] * self.depthwise.permute(1, 2, 0).contiguous()).sum(dim=1)
        weight = weight[:, None].permute(0, 3, 1, 2)
        return weight, self.pointwise(self.depthwise_bias), 2 * self.norm.weight, 2 * self.norm.bias

    def forward(self, x: torch.Tensor, folded: tuple[torch.Tensor, ...]) -> torch.Tensor:
        """(frames, 1, samples, channels). Cropped, it gives only the samples that the paper's crop would keep."""
        weight, bias, gain, shift = folded
        padding = 0 if self.is_cropped else self.dilation
        y = functional.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=(0, padding), dilation=(1, self.dilation))
        if self.is_cropped:
            x = x[:, :, self.dilation : -self.dilation]
            y = functional.layer_norm(y.permute(0, 2, 3, 1), bias.shape, gain, shift)
        else:
            y = functional.group_norm(y, 1, gain, shift).permute(0, 2, 3, 1)
        # tanh(y) is 2 sigmoid(2y) - 1, and sigmoid is several times faster.
        return torch.add(x if x.shape == y.shape else y.new_zeros(()), y.sigmoid(), alpha=2).sub_(1)


class BeamLearning(FrameNetwork):
    def __init__(
        self,
        mics: np.ndarray,
        sample_rate: int,
        *,
        size: str,
        frame: int,
        classes: int | None,
        elevation: bool,
        target: str = "one-hot",
    ) -> None:
        super().__init__(mics, sample_rate, frame, classes, target, elevation)
        self.config["size"] = self.size = size
        banks, channels = SIZES[size]
        self.stride = 1 if size == "paper" else max(1, sample_rate // SMALL_RATE)
        context = 2 * banks * sum(DILATIONS) * self.stride
        self.overlap, self.shortest = context if size == "paper" else 0, context + 32 * self.stride
        self.frames_at_once = max(1, (1 << 18) * self.stride // (frame * channels))
        if frame < self.shortest:
            raise InputError(f"the {size} BeamLearning needs clips of at least {self.shortest} samples, not {frame}")
        widths = [len(mics)] + [channels] * (banks * len(DILATIONS))
        self.filterbanks = nn.ModuleList(map(Layer, widths, widths[1:], DILATIONS * banks, repeat(size == "paper")))
        self.norm = nn.LayerNorm(channels)
        self.dense = nn.Linear(channels, len(self.outputs))
        self._frozen: list[tuple[torch.Tensor, ...]] | None = None
        if size == "paper":
            for name, parameter in self.named_parameters():
                if "norm" not in name:
                    nn.init.trunc_normal_(parameter, std=0.1, a=-0.2, b=0.2)

    @staticmethod
    def default_frame(size: str, sample_rate: int) -> int:
        """The paper's 1024 samples; for the smaller networks, as long a time as they last at the paper's rate."""
        return PAPER_FRAME if size == "paper" else max(384, round(PAPER_FRAME * sample_rate / PAPER_RATE))

    def freeze(self) -> None:
        super().freeze()
        self._frozen = [layer.fold() for layer in self._layers()]

    def filtered(self, frames: torch.Tensor, depth: int | None = None) -> torch.Tensor:
        """(frames, samples, channels) after so many layers, from (frames, mics, samples) at any level."""
        x = frames - frames.mean(dim=2, keepdim=True)
        if self.stride > 1:
            lags = torch.arange(-8 * self.stride, 8 * self.stride + 1, device=x.device) / self.stride
            lowpass = (torch.sinc(0.9 * lags) * torch.cos(lags * np.pi / 16) ** 2).expand(x.shape[1], 1, -1)
            x = functional.conv1d(x, lowpass, stride=self.stride, padding=8 * self.stride, groups=x.shape[1])
        x = x / x.square().mean(dim=(1, 2), keepdim=True).sqrt().clamp(min=1e-20)
        x, layers = x.transpose(1, 2).contiguous()[:, None], self._layers()[:depth]
        weights = self._frozen or [layer.fold() for layer in layers]
        with half_precision(self):
            for layer, folded in zip(layers, weights, strict=False):
                x = layer(x, folded)
        return x[:, 0]

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(frames, outputs)."""
        x = self.filtered(frames)
        return self.dense(functional.selu(self.norm(mean(x * x, 1)[:, 0].to(frames.dtype))))

    @torch.inference_mode()
    def directivity(self, depth: int, azimuths: np.ndarray, hertz: np.ndarray) -> np.ndarray:
        """(hertz, azimuths, channels): the decibels after so many layers, for level plane waves of one frequency."""
        leads = self.tensor(to_vectors(azimuths) @ self.mics.T / SOUND_SPEED)[..., None]
        time = leads + torch.arange(self.frame, device=self.device) / self.sample_rate
        powers = [self.filtered(torch.sin(2 * np.pi * float(f) * time), depth).var(dim=1) for f in hertz]
        return 10 * torch.stack(powers).add(1e-12).log10().cpu().numpy()

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        if self.size == "paper":
            return Regimen(((100, self.frame),), steps=57_600, learning_rate=1e-3, final_rate=1e-6)
        return Regimen(((32, self.frame),), steps=5000)

    def _layers(self) -> list[Layer]:
        return [layer for layer in self.filterbanks if isinstance(layer, Layer)]
