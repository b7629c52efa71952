"""The few samples of a long convolution that a clip needs."""

from typing import Any

import numpy as np


def fast_size(least: int) -> int:
    """The smallest FFT size from `least` up that is a power of two times 1, 3, 5, 9 or 15."""
    return min(odd << max(0, (-(-least // odd) - 1).bit_length()) for odd in (1, 3, 5, 9, 15))


class Convolver:
    """Overlap-save with the response cut into blocks, whose spectra are summed before one short inverse FFT."""

    def __init__(self, taps: int, samples: int, torch_device: str | None = None) -> None:
        self.taps, self.samples, self.device = taps, samples, torch_device
        count = -(-taps // max(3 * samples, 4096))
        self.block = -(-taps // count)
        self.size = fast_size(self.block + samples - 1)
        self.starts = range(0, taps, self.block)

    def transform(self, responses: np.ndarray) -> Any:
        """Prepare (..., mics, taps) for any number of calls to `apply`."""
        blocks = np.zeros((*responses.shape[:-1], len(self.starts), self.size), np.float32)
        for index, start in enumerate(self.starts):
            part = responses[..., start : start + self.block]
            blocks[..., index, : part.shape[-1]] = part
        return self._spectra(blocks)

    def apply(self, transformed: Any, dry: np.ndarray) -> np.ndarray:
        """(..., mics, samples) for signals (..., taps - 1 + samples): the outputs that every tap takes part in."""
        length = self.block + self.samples - 1
        blocks = np.zeros((*dry.shape[:-1], 1, len(self.starts), self.size), np.float32)
        for index, start in enumerate(self.starts):
            part = dry[..., : dry.shape[-1] - start][..., -length:]
            blocks[..., 0, index, length - part.shape[-1] : length] = part * self.size**0.5
        summed = (transformed * self._spectra(blocks)).sum(-2)
        wet = self._library().fft.irfft(summed, self.size, norm="ortho")[..., self.block - 1 : length]
        return wet if isinstance(wet, np.ndarray) else wet.cpu().numpy()

    def _spectra(self, blocks: np.ndarray) -> Any:
        # With "ortho", numpy computes float32 in float32, which is several times faster.
        library = self._library()
        return library.fft.rfft(blocks if library is np else library.from_numpy(blocks).to(self.device), norm="ortho")

    def _library(self) -> Any:
        if self.device is None:
            return np
        import torch

        return torch
