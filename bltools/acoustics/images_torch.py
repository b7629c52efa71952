"""The sum over a box's images as tensor operations, for a GPU. Geometry, gains and filters are the CPU's."""

import numpy as np
import torch
from torch.nn import functional

from bltools.acoustics.delays import DECIMATOR_TAPS, MARGIN
from bltools.acoustics.images import Axis, Listening
from bltools.acoustics.kernels import FAINTEST, relative_peaks

PAIRS = 1 << 23
"""Pairs of an image and a microphone in one pass, which bounds the memory."""


def sum_lattice(axes: tuple[Axis, ...], listening: Listening, out: np.ndarray, device: str) -> None:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=device)

    offsets, gains, signs = ([tensor(axis[part]) for axis in axes] for part in range(3))
    peaks = [tensor(relative_peaks(axis[1])) for axis in axes]
    mics, patterns = tensor(listening.mics), tensor(listening.mic_patterns)
    source_pattern, table = tensor(listening.source_pattern), tensor(listening.delay.table)
    (mic_count, bands, samples), (phases, taps) = out.shape, table.shape
    points = listening.delay.oversampling * samples + 2 * MARGIN
    first_point = torch.arange(mic_count, device=device)[:, None] * points + MARGIN + 1 - taps // 2
    grid = torch.zeros(bands, mic_count * points, device=device)

    squares, plane_peaks = offsets[1][:, None] ** 2 + offsets[2] ** 2, peaks[1][:, None] * peaks[2]
    step = max(1, PAIRS // (mic_count * squares.numel()))
    for start in range(0, len(offsets[0]), step):
        x = slice(start, start + step)
        near = offsets[0][x, None, None] ** 2 + squares <= listening.reach**2
        i, j, k = torch.nonzero(near & (peaks[0][x, None, None] * plane_peaks >= FAINTEST), as_tuple=True)
        i = i + start
        paths = torch.stack([offsets[0][i], offsets[1][j], offsets[2][k]], dim=1) - mics[:, None]
        distance = paths.norm(dim=2)
        gain = (distance < listening.limit) / distance
        if listening.source_pattern[0] != 1:
            facing = source_pattern[1:] * torch.stack([signs[0][i], signs[1][j], signs[2][k]], dim=1)
            gain *= source_pattern[0] - (paths * facing).sum(dim=2) / distance
        if (listening.mic_patterns[:, 0] != 1).any():
            gain *= patterns[:, :1] + (paths * patterns[:, None, 1:]).sum(dim=2) / distance
        delay = distance.clamp(max=listening.limit)
        weights = table[(delay.frac() * (phases - 1) + 0.5).long()] * gain[..., None]
        targets = ((first_point + delay.long())[..., None] + torch.arange(taps, device=device)).ravel()
        for band, walls in enumerate(gains[0][:, i] * gains[1][:, j] * gains[2][:, k]):
            grid[band].index_add_(0, targets, (weights * walls[:, None]).ravel())

    rows = grid.view(bands, mic_count, points).transpose(0, 1)
    if listening.delay.oversampling == 1:
        rows = rows[..., MARGIN:]
    else:
        # Not conv1d: cuDNN may round its inputs to ten bits.
        windows = functional.pad(rows, (DECIMATOR_TAPS // 2 - MARGIN, 0)).unfold(2, DECIMATOR_TAPS, 2)
        rows = windows @ tensor(listening.delay.decimator)
    torch.from_numpy(out).copy_(rows[..., :samples])
