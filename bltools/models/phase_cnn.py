"""The network of Chakrabarty and Habets, which Vargas et al. train: from the STFT phase of one frame to a class."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bltools.models.batches import Regimen
from bltools.models.frames import FrameNetwork
from bltools.models.network import half_precision

FRAME_SECONDS = 0.016
CHANNELS, HIDDEN = 64, 512
BATCH = 256


class PhaseCnn(FrameNetwork):
    """Each convolution joins neighbouring microphones, so there is one fewer of them than microphones."""

    frames_at_once = 128

    def __init__(
        self, mics: np.ndarray, sample_rate: int, *, frame: int, classes: int | None, elevation: bool, target: str
    ) -> None:
        super().__init__(mics, sample_rate, frame, classes, target, elevation)
        self.shortest, self.overlap = frame, frame // 2
        widths = [1] + [CHANNELS] * (len(mics) - 1)
        self.convolutions = nn.ModuleList(nn.Conv2d(a, b, 2) for a, b in pairwise(widths))
        self.hidden = nn.ModuleList(nn.Linear(n, HIDDEN) for n in (CHANNELS * (frame // 2 + 2 - len(mics)), HIDDEN))
        self.dense = nn.Linear(HIDDEN, len(self.outputs))
        for name, parameter in self.named_parameters():
            nn.init.xavier_uniform_(parameter) if name.endswith("weight") else nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @staticmethod
    def default_frame(sample_rate: int) -> int:
        return 2 * round(FRAME_SECONDS * sample_rate / 2)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """(frames, outputs) from (frames, mics, samples)."""
        spectra = torch.fft.rfft(frames * torch.hann_window(frames.shape[2], device=frames.device), self.frame)
        real, imaginary = torch.view_as_real(spectra).permute(3, 0, 1, 2).contiguous()
        # The first and last bins are real. Rounding must not decide whether their phase is π or -π.
        x = torch.atan2(functional.pad(imaginary[..., 1:-1], (1, 1), value=1e-30), real)[..., None].permute(0, 3, 1, 2)
        with half_precision(self):
            for convolution in self.convolutions:
                x = convolution(x).relu_()
            x = x.permute(0, 2, 3, 1).flatten(1)
            for layer in self.hidden:
                x = layer(self._dropout(x)).relu_()
            return self.dense(self._dropout(x)).float()

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        """Five passes over 5.6 million frames, pauses included."""
        steps = 5 * 5_600_000 // BATCH
        return Regimen(((BATCH, self.frame),), steps, learning_rate=1e-3, final_rate=1e-3, keeps_pauses=True)

    def _dropout(self, x: torch.Tensor) -> torch.Tensor:
        """Of half the values. One random byte decides for eight, which is far faster than torch's own."""
        if not self.training:
            return x
        octets = torch.randint(256, (x.numel() // 8,), device=x.device)
        masks = 2 * (torch.arange(256, device=x.device)[:, None] >> torch.arange(8, device=x.device) & 1)
        return x * masks.to(x.dtype).index_select(0, octets).view_as(x)
