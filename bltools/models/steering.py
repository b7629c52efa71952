"""An array's geometry as the steered network meets it: steering vectors, whitened by a diffuse field.

A Hermitian matrix S + iA is held as the real matrix S + A. The trace of a product of two is then the plain
dot product of their entries, so every complex quadratic form here is one real matrix product.
"""

from dataclasses import dataclass

import numpy as np
import torch

from bltools.acoustics.diffuse import coherence
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import spacings
from bltools.geometry.directions import SOUND_SPEED, to_vectors

LOADINGS = (1e3, 0.1, 0.005)
"""White noise beside a diffuse field of unit power, for each view. The first view is nearly plain."""

SPHERE_STEP, LINE_STEP = 10.0, 3
PATCH_STEP = 4.0


@dataclass(frozen=True)
class Vectors:
    """Complex vectors (..., count, mics), as two real factors (..., 2 · count, mics) of their outer products."""

    left: torch.Tensor
    right: torch.Tensor

    @classmethod
    def of(cls, real: torch.Tensor, imaginary: torch.Tensor) -> "Vectors":
        return cls(torch.cat([real + imaginary, imaginary - real], dim=-2), torch.cat([real, imaginary], dim=-2))

    def outer_sum(self, weights: torch.Tensor) -> torch.Tensor:
        """(..., mics, mics): the sum of w · v vᴴ, for weights (..., count)."""
        return (self.left * torch.cat([weights, weights], dim=-1)[..., None]).transpose(-1, -2) @ self.right

    def form(self, matrices: torch.Tensor) -> torch.Tensor:
        """(..., count): vᴴ Q v, for matrices Q (..., mics, mics)."""
        return ((self.left @ matrices) * self.right).sum(dim=-1).unflatten(-1, (2, -1)).sum(dim=-2)

    def outers(self) -> torch.Tensor:
        """(..., count, mics²): each v vᴴ."""
        (left, left_rest), (right, right_rest) = self.left.chunk(2, dim=-2), self.right.chunk(2, dim=-2)
        product = left[..., None] * right[..., None, :]
        return product.addcmul_(left_rest[..., None], right_rest[..., None, :]).flatten(-2)


class Steering:
    """Tensors have the bins first, so that each bin is one matrix product over a whole batch."""

    def __init__(self, mics: np.ndarray, frequencies: np.ndarray, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> torch.Tensor:
            return torch.as_tensor(array, dtype=torch.float32, device=device)

        self.ambiguity = ambiguity = Ambiguity(mics)
        wavenumbers = 2 * np.pi * frequencies / SOUND_SPEED
        self.mics, self.wavenumbers = tensor(mics - mics.mean(axis=0)), tensor(wavenumbers)
        loadings = np.array(LOADINGS)[:, None, None]
        noise = (coherence(mics, wavenumbers)[:, None] + loadings * np.eye(len(mics))) / (1 + loadings)
        self.whitening = tensor(np.linalg.inv(noise))  # (bins, views, mics, mics)

        grid = ambiguity.circle()[::LINE_STEP] if ambiguity.is_line else ambiguity.fold(ambiguity.sphere(SPHERE_STEP))
        self.grid, self.is_line = tensor(grid), ambiguity.is_line
        self.table = self._vectors(self.grid).outers()  # (bins, directions, mics²)
        self.gains = 1 / (self.whitening.flatten(2) @ self.table.transpose(1, 2))[:, None]
        azimuth, great_circle = ambiguity.errors(grid[:, None], grid)
        self.apart, self.regret = tensor(great_circle), tensor(azimuth + 0.3 * great_circle)
        self.plane, self.side = tensor(ambiguity.plane), tensor(ambiguity.side)
        self.is_flat = ambiguity.is_flat
        self.kind = 0 if ambiguity.is_line else 1 if ambiguity.is_flat else 2
        self.height = tensor(np.abs(grid @ ambiguity.axis) if ambiguity.is_line else np.abs(grid[:, 2]))

        apart = spacings(mics)
        spans = [apart.max(), np.sqrt((apart**2).sum() / (apart > 0).sum()), apart[apart > 0].min()]
        constants = [np.log(len(mics) / 5), ambiguity.is_line, ambiguity.is_flat]
        facts = [np.log(frequencies / 2000), frequencies / 4000 - 1, *(np.log(wavenumbers * s / 3) for s in spans)]
        self.facts = tensor(np.stack(np.broadcast_arrays(*facts, *constants), axis=1))  # (bins, 8)

        rings = [r * to_vectors(np.arange(6 * r) * 60 / r)[:, :2] for r in range(1, 4)]
        offsets = np.arange(-6, 7)[:, None] * [0.5, 0] if ambiguity.is_line else np.vstack([[0, 0], *rings])
        self.offsets = tensor(np.radians(PATCH_STEP) * offsets)

    def scan(self, matrices: torch.Tensor) -> torch.Tensor:
        """(bins, windows, views, directions): aᴴ Q a / aᴴ W a over the grid, for Q (bins, windows, views, ...)."""
        power = matrices.flatten(3).flatten(1, 2) @ self.table.transpose(1, 2)
        return power.unflatten(1, matrices.shape[1:3]) * self.gains

    def expected(self, probabilities: torch.Tensor) -> torch.Tensor:
        """(bins, windows, views, mics, mics): the mean of a aᴴ / aᴴ W a, for (windows, directions)."""
        mean = (probabilities[:, None] * self.gains).flatten(1, 2) @ self.table
        return mean.view(len(mean), len(probabilities), len(LOADINGS), len(self.mics), -1)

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

    def local(self, directions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each window's own directions: a aᴴ (bins, windows, directions, mics²), and 1 / aᴴ W a by view."""
        table = self._vectors(directions.flatten(0, 1)).outers()
        gains = 1 / (table @ self.whitening.flatten(2).transpose(1, 2))
        shape = directions.shape[:2]
        return table.unflatten(1, shape), gains.unflatten(1, shape).transpose(2, 3)

    def _vectors(self, directions: torch.Tensor) -> Vectors:
        phases = self.wavenumbers[:, None, None] * (directions @ self.mics.T)
        return Vectors.of(phases.cos(), phases.sin())
