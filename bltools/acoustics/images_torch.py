"""The sum over a box's images as tensor operations, for a GPU. Geometry, gains and filters are the CPU's."""

import numpy as np
import torch
from torch.nn import functional

from bltools.acoustics.delays import DECIMATOR_TAPS, MARGIN
from bltools.acoustics.kernels import Lattice, Listening

PAIRS = 1 << 23
"""Pairs of an image and a microphone in one pass, which bounds the memory."""


def sum_lattice(
    lattice: Lattice, listening: Listening, filters: np.ndarray, decimator: np.ndarray, out: np.ndarray, device: str
) -> None:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    (axes, reach, sure, faintest), limit = lattice, listening[3]
    offsets, gains, peaks, signs = ([tensor(axis[part]) for axis in axes] for part in range(4))
    mics, patterns, source_pattern, table = map(tensor, (*listening[:3], filters))
    (mic_count, bands, samples), (phases, taps) = out.shape, table.shape
    points = (2 if len(decimator) else 1) * samples + 2 * MARGIN
    first_point = torch.arange(mic_count, device=device)[:, None] * points + MARGIN + 1 - taps // 2
    grid = torch.zeros(bands, mic_count * points, device=device)

    squares, plane_peaks = offsets[1][:, None] ** 2 + offsets[2] ** 2, peaks[1][:, None] * peaks[2]
    step = max(1, PAIRS // (mic_count * squares.numel()))
    for start in range(0, len(offsets[0]), step):
        x = slice(start, start + step)
        square = offsets[0][x, None, None] ** 2 + squares
        is_loud = peaks[0][x, None, None] * plane_peaks >= faintest
        i, j, k = torch.nonzero((square <= reach**2) & ((square <= sure**2) | is_loud), as_tuple=True)
        i = i + start
        paths = torch.stack([offsets[0][i], offsets[1][j], offsets[2][k]], dim=1) - mics[:, None]
        distance = paths.norm(dim=2)
        gain = (distance < limit) / distance
        if listening[2][0] != 1:
            facing = source_pattern[1:] * torch.stack([signs[0][i], signs[1][j], signs[2][k]], dim=1)
            gain *= source_pattern[0] - (paths * facing).sum(dim=2) / distance
        if (listening[1][:, 0] != 1).any():
            gain *= patterns[:, :1] + (paths * patterns[:, None, 1:]).sum(dim=2) / distance
        delay = distance.clamp(max=limit)
        weights = table[(delay.frac() * (phases - 1) + 0.5).long()] * gain[..., None]
        targets = ((first_point + delay.long())[..., None] + torch.arange(taps, device=device)).ravel()
        for band, walls in enumerate((gains[0][i] * gains[1][j] * gains[2][k]).T[:bands]):
            grid[band].index_add_(0, targets, (weights * walls[:, None]).ravel())

    rows = grid.view(bands, mic_count, points).transpose(0, 1)
    if not len(decimator):
        rows = rows[..., MARGIN:]
    else:
        # Not conv1d: cuDNN may round its inputs to ten bits.
        windows = functional.pad(rows, (DECIMATOR_TAPS // 2 - MARGIN, 0)).unfold(2, DECIMATOR_TAPS, 2)
        rows = windows @ tensor(decimator)
    torch.from_numpy(out).copy_(rows[..., :samples])
