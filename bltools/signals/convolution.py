"""The few samples of a long convolution that a clip needs."""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np


def fast_size(least: int) -> int:
    """The smallest FFT size from `least` up that is a power of two times 1, 3, 5, 9 or 15."""
    return min(odd << max(0, (-(-least // odd) - 1).bit_length()) for odd in (1, 3, 5, 9, 15))


class Convolver:
    """Overlap-save with the response cut into blocks and the clip into segments, so that every FFT is short."""

    def __init__(self, taps: int, samples: int, mics: int, torch_device: str | None = None) -> None:
        self.taps, self.samples, self.device = taps, samples, torch_device
        self.block, self.segment = _quickest_cuts(taps, samples, mics)
        self.size = fast_size(self.block + self.segment - 1)
        self.starts = range(0, taps, self.block)

    def transform(self, responses: np.ndarray) -> Any:
        """Prepare (..., mics, taps) for any number of calls to `apply`."""
        blocks = np.zeros((*responses.shape[:-1], 1, len(self.starts), self.size), np.float32)
        for index, start in enumerate(self.starts):
            part = responses[..., start : start + self.block]
            blocks[..., 0, index, : part.shape[-1]] = part
        return self._spectra(blocks)

    def apply(self, transformed: Any, dry: np.ndarray) -> np.ndarray:
        """(..., mics, samples) for signals (..., taps - 1 + samples): the outputs that every tap takes part in."""
        length, lead = self.block + self.segment - 1, len(self.starts) * self.block - self.taps
        firsts, scaled = range(0, self.samples, self.segment), dry * self.size**0.5
        blocks = np.zeros((*dry.shape[:-1], 1, len(firsts), len(self.starts), self.size), np.float32)
        for (row, first), (index, start) in product(enumerate(firsts), enumerate(self.starts)):
            at = first + self.starts[-1] - start - lead
            part = scaled[..., max(0, at) : at + length]
            blocks[..., 0, row, index, max(0, -at) : max(0, -at) + part.shape[-1]] = part
        spectra = self._spectra(blocks)
        summed = transformed[..., 0, :] * spectra[..., 0, :]
        for index in range(1, len(self.starts)):
            summed += transformed[..., index, :] * spectra[..., index, :]
        wet = self._library().fft.irfft(summed, self.size, norm="ortho")[..., self.block - 1 : length]
        wet = wet.reshape(*wet.shape[:-2], -1)[..., : self.samples]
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


@lru_cache(64)
def _quickest_cuts(taps: int, samples: int, mics: int) -> tuple[int, int]:
    """The lengths of a block and of a segment. numpy transforms four rows at once, and slows outside the cache."""

    def lengths(whole: int) -> list[int]:
        counts = (1, 2, 3, 4, 5, 6, 8, 12, *(2**k for k in range(4, 18)))
        return [-(-whole // count) for count in counts if count == 1 or whole >= 1024 * count]

    def cost(cuts: tuple[int, int]) -> float:
        size, blocks, segments = fast_size(sum(cuts) - 1), -(-taps // cuts[0]), -(-samples // cuts[1])
        rows = sum(n + 1.2 * (n % 4) for n in (mics * blocks, blocks * segments, mics * segments))
        return (
            size * (rows * (1 + math.sqrt(size / 30_000)) + 0.6 * mics * blocks * segments) + 3000 * blocks * segments
        )

    return min(product(lengths(taps), lengths(samples)), key=cost)
