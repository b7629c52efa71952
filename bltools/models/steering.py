"""An array's geometry as the steered network meets it: steering vectors, whitened by a diffuse field.

A Hermitian matrix S + iA is held as the real matrix S + A. The trace of a product of two is then the plain
dot product of their entries, so every complex quadratic form here is one real matrix product.
"""

import math

import numpy as np
import torch

from bltools.acoustics.diffuse import coherence
from bltools.geometry.ambiguity import Ambiguity, Z
from bltools.geometry.arrays import spacings
from bltools.geometry.directions import SOUND_SPEED, to_vectors
from bltools.models.network import mirrored

LOADINGS = (1e12, 0.1, 0.005)
"""White noise beside a diffuse field of unit power, for each view. The first view is plain."""

VIEWS = len(LOADINGS)
SPHERE_STEP, LINE_STEP = 12.0, 3
PATCH_STEP = 4.5
FACTS, HARMONICS = 10, 8


class Steering:
    """Tensors have the bins first, so that each bin is one matrix product over a whole batch."""

    def __init__(self, mics: np.ndarray, frequencies: np.ndarray, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        self.ambiguity = ambiguity = Ambiguity(mics)
        wavenumbers = 2 * np.pi * frequencies / SOUND_SPEED
        self.baselines, self.wavenumbers = tensor((mics[:, None] - mics).reshape(-1, 3)), tensor(wavenumbers)
        loadings = np.array(LOADINGS)[:, None, None]
        noise = (coherence(mics, wavenumbers)[:, None] + loadings * np.eye(len(mics))) / (1 + loadings)
        self.whitening = tensor(np.linalg.inv(noise)).contiguous()  # (bins, views, mics, mics)

        grid = ambiguity.circle()[::LINE_STEP] if ambiguity.is_line else ambiguity.fold(ambiguity.sphere(SPHERE_STEP))
        self.grid, self.is_line = tensor(grid), ambiguity.is_line
        self.table, gains = self.steer(self.grid)
        self.log_gains = gains.log()
        self.anywhere = whiten(self.whitening, (gains @ self.table)[:, None] / len(grid))
        """The mean of `probes` over the grid."""
        azimuth, great_circle = ambiguity.errors(grid[:, None], grid)
        self.apart, self.regret = tensor(great_circle), tensor(azimuth + 0.3 * great_circle)
        self.plane = tensor(ambiguity.plane)
        self.side = tensor(ambiguity.mirror)
        self.up = tensor(ambiguity.axis if ambiguity.is_line else Z)

        apart = spacings(mics)
        spans = [apart.max(), np.sqrt((apart**2).sum() / (apart > 0).sum()), apart[apart > 0].min()]
        spacing = frequencies[1] - frequencies[0]
        constants = [np.log(len(mics) / 5), ambiguity.is_line, ambiguity.is_flat, 4 * np.log(spacing / 72)]
        facts = [np.log(frequencies / 2000), frequencies / 4000 - 1, *(np.log(wavenumbers * s / 3) for s in spans)]
        facts.append(np.arange(len(frequencies)) % 2 - 0.5)
        self.facts = tensor(np.stack(np.broadcast_arrays(*facts, *constants), axis=1))  # (bins, FACTS)

        rings = [r * to_vectors(np.arange(6 * r) * 60 / r)[:, :2] for r in (1, 2)]
        offsets = np.arange(-6, 7)[:, None] * [0.4, 0] if ambiguity.is_line else np.vstack([[0, 0], *rings])
        self.offsets = tensor(np.radians(PATCH_STEP) * offsets)

    def steer(self, directions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """a aᴴ (bins, directions, mics²), whose entries cos φ + sin φ are one sine each, and 1 / aᴴ W a."""
        phases = self.wavenumbers[:, None, None] * (directions @ self.baselines.T)
        table = phases.add_(math.pi / 4).sin_().mul_(math.sqrt(2))
        return table, 1 / (self.whitening.flatten(2) @ table.transpose(1, 2))

    def probes(self, directions: torch.Tensor) -> torch.Tensor:
        """(bins, windows, points × views, mics²): W a aᴴ W / aᴴ W a, for (windows, points, 3)."""
        table, gains = self.steer(directions.flatten(0, 1))
        whitened = whiten(self.whitening, table[:, :, None] * gains.transpose(1, 2)[..., None])
        return whitened.view(len(table), len(directions), -1, table.shape[2])

    def scan_own(self, directions: torch.Tensor, matrices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        """As `scan`, over each window's own directions (windows, points, 3)."""
        table, gains = self.steer(directions.flatten(0, 1))
        power = matrices @ table.unflatten(1, directions.shape[:2]).transpose(2, 3)
        power = power * gains.unflatten(2, directions.shape[:2]).transpose(1, 2)
        return -(power.log() * weights[..., None]).sum(dim=0).sum(dim=1)

    def harmonics(self, directions: torch.Tensor) -> torch.Tensor:
        """(..., HARMONICS): cosines of the elevation, or of the angle from a line's broadside."""
        orders = 2 * torch.arange(1, HARMONICS + 1, device=directions.device)
        return torch.cos(torch.asin((directions @ self.up).clamp(-1, 1))[..., None] * orders)

    def gap(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """About the degrees between directions; but a flat array sees only how they differ within its plane."""
        chord = first - second
        chord = chord if self.is_line else chord - (chord @ self.side)[..., None] * self.side
        return torch.rad2deg(chord.norm(dim=-1))

    def patch(self, centres: torch.Tensor) -> torch.Tensor:
        """(windows, points, 3): directions around (windows, 3), on the side that the array reports."""
        if self.is_line:
            along, across = (centres @ self.plane.T).unbind(dim=1)
            first = torch.stack([-across, along], dim=1) @ self.plane
        else:
            helper = torch.eye(3, device=centres.device)[centres[:, 2].abs().lt(0.9).long() * 2]
            first = torch.nn.functional.normalize(torch.linalg.cross(helper, centres))
        tangents = torch.stack([first, torch.linalg.cross(centres, first)], dim=1)
        points = torch.nn.functional.normalize(centres[:, None] + self.offsets @ tangents, dim=2)
        return mirrored(points, self.side)


def scan(matrices: torch.Tensor, weights: torch.Tensor, table: torch.Tensor, log_gains: torch.Tensor) -> torch.Tensor:
    """(windows, grid): the weighted sum over bins and views of log(aᴴ W a / aᴴ Q a).

    Q is (bins, windows, views, mics²), and `weights` (bins, windows, views).
    """
    power = (matrices.flatten(1, 2) @ table.transpose(1, 2)).unflatten(1, (-1, VIEWS))
    return -((power.log() + log_gains[:, None]) * weights[..., None]).sum(dim=0).sum(dim=1)


def whiten(whitening: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """W Q W for each Q of (bins, windows, views, mics²). The first view's W is the identity."""
    bins, windows, mics = len(matrices), matrices.shape[1], whitening.shape[2]
    plain, rest = matrices.split([1, VIEWS - 1], dim=2)
    rest = rest.transpose(1, 2).reshape(bins, VIEWS - 1, windows * mics, mics) @ whitening[:, 1:]
    rest = rest.unflatten(2, (windows, mics)).transpose(3, 4).flatten(2, 3) @ whitening[:, 1:]
    return torch.cat([plain, rest.unflatten(2, (windows, mics)).permute(0, 2, 1, 4, 3).flatten(3)], dim=2)
