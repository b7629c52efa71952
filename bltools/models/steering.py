"""An array's geometry as the steered network meets it: steering vectors, whitened by a diffuse field.

A Hermitian matrix S + iA is held as the real matrix S + A. The trace of a product of two is then the plain
dot product of their entries, so every complex quadratic form here is one real matrix product.
"""

import math

import numpy as np
import torch

from bltools.acoustics.diffuse import coherence
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import spacings
from bltools.geometry.directions import SOUND_SPEED, to_vectors

LOADINGS = (1e12, 0.1, 0.005)
"""White noise beside a diffuse field of unit power, for each view. The first view is plain."""

SPHERE_STEP, LINE_STEP = 12.0, 3
PATCH_STEP = 4.5
SCAN_VALUES = 1 << 18
"""Bins are scanned a few at a time, so that their results stay in the cache."""


class Steering:
    """Tensors have the bins first, so that each bin is one matrix product over a whole batch."""

    def __init__(self, mics: np.ndarray, frequencies: np.ndarray, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        self.ambiguity = ambiguity = Ambiguity(mics)
        wavenumbers = 2 * np.pi * frequencies / SOUND_SPEED
        self.mics, self.wavenumbers = tensor(mics - mics.mean(axis=0)), tensor(wavenumbers)
        self.spacing = frequencies[1] - frequencies[0]
        loadings = np.array(LOADINGS)[:, None, None]
        noise = (coherence(mics, wavenumbers)[:, None] + loadings * np.eye(len(mics))) / (1 + loadings)
        self.whitening = tensor(np.linalg.inv(noise))  # (bins, views, mics, mics)

        grid = ambiguity.circle()[::LINE_STEP] if ambiguity.is_line else ambiguity.fold(ambiguity.sphere(SPHERE_STEP))
        self.grid, self.is_line = tensor(grid), ambiguity.is_line
        self.table = self._outers(self.grid)  # (bins, directions, mics²)
        self.gains = 1 / (self.whitening.flatten(2) @ self.table.transpose(1, 2))  # 1 / aᴴ W a
        self.log_gains = self.gains.log()
        azimuth, great_circle = ambiguity.errors(grid[:, None], grid)
        self.apart, self.regret = tensor(great_circle), tensor(azimuth + 0.3 * great_circle)
        self.plane, self.side = tensor(ambiguity.plane), tensor(ambiguity.side)
        self.kind = 0 if ambiguity.is_line else 1 if ambiguity.is_flat else 2
        self.height = tensor(np.abs(grid @ ambiguity.axis) if ambiguity.is_line else np.abs(grid[:, 2]))

        apart = spacings(mics)
        spans = [apart.max(), np.sqrt((apart**2).sum() / (apart > 0).sum()), apart[apart > 0].min()]
        constants = [np.log(len(mics) / 5), ambiguity.is_line, ambiguity.is_flat]
        facts = [np.log(frequencies / 2000), frequencies / 4000 - 1, *(np.log(wavenumbers * s / 3) for s in spans)]
        self.facts = tensor(np.stack(np.broadcast_arrays(*facts, *constants), axis=1))  # (bins, 8)

        rings = [r * to_vectors(np.arange(6 * r) * 60 / r)[:, :2] for r in (1, 2)]
        offsets = np.arange(-6, 7)[:, None] * [0.4, 0] if ambiguity.is_line else np.vstack([[0, 0], *rings])
        self.offsets = tensor(np.radians(PATCH_STEP) * offsets)

    def scan(self, matrices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """(windows, grid): the weighted sum over bins and views of log(aᴴ W a / aᴴ Q a).

        Q is (bins, windows, views, mics²), and `weights` (bins, windows, views).
        """
        total = torch.einsum("bwv,bvg->wg", weights, self.log_gains)
        step = max(1, SCAN_VALUES // (weights[0].numel() * len(self.grid)))
        for part, weight, table in zip(*(x.split(step) for x in (matrices, weights, self.table)), strict=True):
            power = part.flatten(1, 2) @ table.transpose(1, 2)
            total = total + (power.log().view(-1, *weight.shape[1:], len(self.grid)) * weight[..., None]).sum(0).sum(1)
        return -total

    def scan_own(self, directions: torch.Tensor, matrices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """As `scan`, over each window's own directions (windows, directions, 3)."""
        table = self._outers(directions.flatten(0, 1))
        norms = (self.whitening.flatten(2) @ table.transpose(1, 2)).unflatten(2, directions.shape[:2]).transpose(1, 2)
        power = matrices @ table.unflatten(1, directions.shape[:2]).transpose(2, 3)
        return ((norms / power).log() * weights[..., None]).sum(dim=0).sum(dim=1)

    def expected(self, probabilities: torch.Tensor) -> torch.Tensor:
        """(bins, windows, views, mics²): the mean of W a aᴴ W / aᴴ W a, for (windows, grid)."""
        mean = (probabilities[:, None] * self.gains[:, None]).flatten(1, 2) @ self.table
        return self.whiten(mean.unflatten(1, (-1, len(LOADINGS))))

    def whiten(self, matrices: torch.Tensor) -> torch.Tensor:
        """W Q W for each Q of (bins, windows, views, mics²). The first view's W is the identity."""
        (bins, windows, views, _), mics = matrices.shape, len(self.mics)
        plain, rest = matrices.split([1, views - 1], dim=2)
        rest = rest.view(bins, windows, views - 1, mics, mics).permute(0, 2, 3, 4, 1)
        rest = self.whitening[:, 1:] @ rest.flatten(3)
        rest = self.whitening[:, 1:] @ rest.unflatten(3, (mics, windows)).transpose(2, 3).flatten(3)
        return torch.cat([plain, rest.unflatten(3, (mics, windows)).permute(0, 4, 1, 3, 2).flatten(3)], dim=2)

    def patch(self, centres: torch.Tensor) -> torch.Tensor:
        """(windows, points, 3): directions around (windows, 3)."""
        if self.is_line:
            along, across = (centres @ self.plane.T).unbind(dim=1)
            first = torch.stack([-across, along], dim=1) @ self.plane
        else:
            helper = torch.eye(3, device=centres.device)[centres[:, 2].abs().lt(0.9).long() * 2]
            first = torch.nn.functional.normalize(torch.linalg.cross(helper, centres))
        tangents = torch.stack([first, torch.linalg.cross(centres, first)], dim=1)
        points = torch.nn.functional.normalize(centres[:, None] + self.offsets @ tangents, dim=2)
        return points - 2 * (points @ self.side).clamp(max=0)[..., None] * self.side if self.kind < 2 else points

    def _outers(self, directions: torch.Tensor) -> torch.Tensor:
        """(bins, directions, mics²): a aᴴ, whose entries cos φ + sin φ are one sine each."""
        paths = directions @ (self.mics[:, None] - self.mics).flatten(0, 1).T
        return (self.wavenumbers[:, None, None] * paths).add_(math.pi / 4).sin_().mul_(math.sqrt(2))
