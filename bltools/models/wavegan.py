"""WaveGAN (Donahue, McAuley and Puckette): a second of raw audio from 100 random numbers, and its critic."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from bltools.models.network import half_precision

SAMPLES, LATENTS = 16384, 100
PAPER_WIDTH = 64
KERNEL, STRIDE, LAYERS = 25, 4, 5
SHUFFLE = 2


def _channels(width: int) -> list[int]:
    return [1, *(width << layer for layer in range(LAYERS))]


def _taps(weight: torch.Tensor) -> torch.Tensor:
    """(a, b, 7, STRIDE) from (a, b, KERNEL).

    A strided convolution is a plain one over groups of STRIDE samples taken as channels, which runs much faster.
    """
    return functional.pad(weight, (1, 2)).unflatten(2, (-1, STRIDE))


def _convolve(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """(batch, samples, inputs) with (outputs, 7, inputs)."""
    x, weight = x[:, None].permute(0, 3, 1, 2), weight[:, None].permute(0, 3, 1, 2)
    return functional.conv2d(x, weight, bias, padding=(0, 3)).permute(0, 2, 3, 1)[:, 0]


def _initialise(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        nn.init.xavier_uniform_(parameter) if name.endswith("weight") else nn.init.zeros_(parameter)


class Generator(nn.Module):
    def __init__(self, width: int = PAPER_WIDTH) -> None:
        super().__init__()
        channels = _channels(width)[::-1]
        self.dense = nn.Linear(LATENTS, 16 * channels[0])
        self.layers = nn.ModuleList(nn.ConvTranspose1d(a, b, KERNEL, STRIDE, 11, 1) for a, b in pairwise(channels))
        _initialise(self)

    def forward(self, latents: torch.Tensor) -> torch.Tensor:
        """(batch, SAMPLES) from (batch, LATENTS) between -1 and 1."""
        x = self.dense(latents).unflatten(1, (16, -1))
        for layer in self.layers:
            assert isinstance(layer, nn.ConvTranspose1d) and layer.bias is not None
            weight = _taps(layer.weight).flip(2).permute(3, 1, 2, 0).flatten(0, 1).contiguous()
            with half_precision(self):
                x = _convolve(x.relu(), weight, layer.bias.repeat(STRIDE)).reshape(len(x), -1, layer.out_channels)
        return x[..., 0].float().tanh()


class Critic(nn.Module):
    def __init__(self, width: int = PAPER_WIDTH) -> None:
        super().__init__()
        channels = _channels(width)
        self.layers = nn.ModuleList(nn.Conv1d(a, b, KERNEL, STRIDE, 11) for a, b in pairwise(channels))
        self.dense = nn.Linear(16 * channels[-1], 1)
        _initialise(self)

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        x = audio[..., None]
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, nn.Conv1d)
            weight = _taps(layer.weight).permute(0, 2, 3, 1).flatten(2).contiguous()
            with half_precision(self):
                x = functional.leaky_relu(_convolve(x.reshape(len(x), -1, weight.shape[2]), weight, layer.bias), 0.2)
            if self.training and index < LAYERS - 1:
                x = _shifted(x, int(torch.randint(-SHUFFLE, SHUFFLE + 1, ())))
        return self.dense(x.flatten(1).float())[:, 0]


def _shifted(x: torch.Tensor, by: int) -> torch.Tensor:
    """Phase shuffle, which keeps the critic from knowing the generator by the fixed phase of its artefacts."""
    if by > 0:
        return torch.cat([x[:, 1 : by + 1].flip(1), x[:, :-by]], dim=1)
    return torch.cat([x[:, -by:], x[:, by - 1 : -1].flip(1)], dim=1) if by else x
