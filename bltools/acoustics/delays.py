"""Filters that place an impulse between two samples."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

DelayName = Literal["sinc", "lagrange"]

DECIMATOR_TAPS = 44
MARGIN = 32
"""Points that pad each end of the grid, so that no filter reaches outside it."""


@dataclass(frozen=True)
class DelayFilter:
    """An impulse at grid position n + f adds `table[round(f * phases)]` from point n + 1 - taps / 2 on.

    The grid has `oversampling` points for each sample. If that is 2, `decimator` takes it to the sample rate.
    """

    oversampling: int
    table: np.ndarray  # (phases + 1, taps)
    decimator: np.ndarray  # (DECIMATOR_TAPS,), centred on tap DECIMATOR_TAPS / 2


@cache
def delay_filter(name: DelayName) -> DelayFilter:
    return _lagrange() if name == "lagrange" else _two_step_sinc()


def _lagrange() -> DelayFilter:
    nodes = np.arange(-3, 5)
    fractions = np.linspace(0, 1, 4097)[:, None]
    taps = [np.prod((fractions - nodes[nodes != n]) / (n - nodes[nodes != n]), axis=1) for n in nodes]
    return DelayFilter(1, np.stack(taps, axis=1).astype(np.float32), np.zeros(0, np.float32))


def _two_step_sinc() -> DelayFilter:
    """Gridding, as in a non-uniform FFT: four taps for each image, and one long filter for each response.

    A Kaiser-Bessel bump on the doubled grid barely aliases. The decimator is fitted so that the two together
    are flat up to 0.4 of the sample rate, and pass nothing that would fold back into that band.
    """
    offsets = np.arange(-1, 3) - np.linspace(0, 1, 1025)[:, None]
    bump = np.i0(9.7 * np.sqrt(1 - (offsets / 2) ** 2)) / np.i0(9.7)

    frequency = np.linspace(0, 1, 201)  # in sample rates
    omega, coarse = np.pi * frequency, slice(8, None, 16)
    spectrum = np.cos(np.outer(omega, offsets[coarse])) @ bump[coarse].ravel() / len(bump[coarse])
    wanted = np.clip((0.6 - frequency) / 0.2, 0, 1) * 2 / spectrum
    weight = np.where(abs(frequency - 0.5) < 0.099, 1e-4, spectrum)
    cosines = np.cos(np.outer(omega, np.arange(DECIMATOR_TAPS // 2)))
    half = np.linalg.lstsq(weight[:, None] * cosines, weight * wanted)[0]
    decimator = np.concatenate([[0], half[:0:-1] / 2, half[:1], half[1:] / 2])
    return DelayFilter(2, bump.astype(np.float32), decimator.astype(np.float32))
