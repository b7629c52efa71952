"""What the steered network hears: two spectrograms of a window, and features that ignore the channels' order.

Each frame is taken whole, and in halves that catch a pitch pulse before its echoes. A half has half the resolution,
so the even bins take the first and the odd bins the second. Every bin then has one value of each length.
"""

import numpy as np
import torch

from bltools.models.steering import VIEWS, Steering, whiten

FRAME_SECONDS, SHORT_FRAME_SECONDS = 0.016, 0.012
SHORT_WINDOW = 0.055
"""A shorter window gets the short frames, and more overlap."""

LOWEST, HIGHEST = 125, 7600
GROUP = 4
"""The bins are a multiple of this."""

FEATURES = 16


class Spectra:
    """Frames last the same time at any rate, so the bins are the same and nothing is resampled."""

    def __init__(self, mics: np.ndarray, sample_rate: int, samples: int, device: torch.device) -> None:
        is_short = samples < SHORT_WINDOW * sample_rate
        seconds = SHORT_FRAME_SECONDS if is_short else FRAME_SECONDS
        half = round(seconds * sample_rate / 2)
        self.size, self.hop = 2 * half, half * (0.5 if is_short else 1)
        first, top = round(LOWEST * seconds), min(HIGHEST, 0.49 * sample_rate)
        self.bins = slice(first, first + int(top * seconds + 1 - first) // GROUP * GROUP)
        frequencies = np.arange(self.bins.start, self.bins.stop) * sample_rate / self.size
        self.steering = Steering(mics, frequencies, device)
        whole, short = (np.sin(np.pi * (np.arange(size) + 0.5) / size) for size in (self.size, half))
        tapers = np.stack([whole, *(np.pad(2**0.5 * short, ends) for ends in ((0, half), (half, 0)))])
        self.tapers = torch.as_tensor(tapers[:, None], dtype=torch.float32, device=device)

    def __call__(self, windows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Real and imaginary parts (bins, mics, windows, 2, frames) of about unit power.

        The frames are spread evenly from a window's first sample to its last.
        """
        spare = max(0, windows.shape[2] - self.size)
        starts = np.linspace(0, spare, max(3, round(spare / self.hop) + 1)).round().astype(int)
        frames = windows.unfold(2, self.size, 1)[:, :, starts]
        frames = frames - frames.mean(dim=3, keepdim=True)
        frames = frames / (frames.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() * self.size**0.5).clamp(min=1e-18)
        spectra = torch.view_as_real(torch.fft.rfft(frames[:, :, None] * self.tapers))[..., self.bins, :]
        spectra[:, :, 1, :, 1::2] = spectra[:, :, 2, :, 1::2]
        spectra = spectra[:, :, :2]
        spectra = spectra / spectra.square().mean(dim=(1, 2, 3, 4, 5), keepdim=True).sqrt().clamp(min=1e-18)
        real, imaginary = spectra.permute(5, 4, 1, 0, 2, 3).contiguous()
        return real, imaginary


def describe(
    real: torch.Tensor, imaginary: torch.Tensor, whitening: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """x xᴴ, 1 / xᴴ W x and the features, as (bins, windows, mics² or views or FEATURES, 2 × frames)."""
    mics = real.shape[1]
    powers, likeness = [], []
    others = [(real.roll(1, axis), imaginary.roll(1, axis)) for axis in (-1, 0)]
    for view in range(VIEWS):
        w_real, w_imaginary = ((whitening[:, view] @ x.flatten(2)).view_as(x) if view else x for x in (real, imaginary))
        power = (w_real * real).addcmul_(w_imaginary, imaginary).sum(dim=1).clamp(min=1e-9)
        powers.append(power)
        # The squared cosine with the frame before, and with the bin below. The first of each meets the last.
        for axis, (other_real, other_imaginary) in zip((-1, 0), others, strict=True):
            along = (w_real * other_real).addcmul_(w_imaginary, other_imaginary).sum(dim=1)
            across = (w_real * other_imaginary).addcmul_(w_imaginary, other_real, value=-1).sum(dim=1)
            likeness.append(stretched((along.square() + across.square()) / power / power.roll(1, axis)))

    plain = (powers[0] / mics).log()
    magnitudes = (real.square() + imaginary.square()).sqrt().sum(dim=1)
    features = [
        plain / 4 + 0.5,
        (plain - plain.mean(dim=3, keepdim=True)) / 2,
        (plain - plain.mean(dim=(0, 3), keepdim=True)) / 3,
        (plain - torch.cat([plain[..., :1], plain[..., :-1]], dim=3)) / 2,
        *((power / powers[0]).log() for power in powers[1:]),
        stretched(magnitudes.square() / (mics * powers[0])) - 1,
        *likeness,
    ]
    real, imaginary = (x.flatten(3).transpose(1, 2).contiguous() for x in (real, imaginary))
    outers = ((real + imaginary)[:, :, :, None] * real[:, :, None]).addcmul_(
        (imaginary - real)[:, :, :, None], imaginary[:, :, None]
    )
    outers, scales = outers.flatten(2, 3), 1 / torch.stack(powers, dim=2).flatten(3)
    # How much a bin is like the others of its frequency, the louder of which count more.
    weights = scales.sqrt() / scales.rsqrt().sum(dim=3, keepdim=True)
    typical = stretched(whiten(whitening, weights @ outers.transpose(2, 3)) @ outers * scales)
    return outers, scales, torch.cat([torch.stack(features, dim=2).flatten(3), typical], dim=2)


def stretched(squared_cosine: torch.Tensor) -> torch.Tensor:
    """Spreads out the values near one, where the differences matter."""
    return (1.003 - squared_cosine).clamp_(min=0.003).log_().mul_(-0.5)
