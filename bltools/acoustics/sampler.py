"""Values for a scene's quantities, one for each record."""

from dataclasses import dataclass

import numpy as np

from bltools.acoustics.scene import Facing, SourceSpec
from bltools.acoustics.schema import Quantity, Vector
from bltools.chance import Draws
from bltools.geometry.directions import to_vectors


@dataclass
class Sampler:
    """Draws ranges, and counts through lists of values as through the digits of a number."""

    draws: Draws
    counter: np.ndarray

    def number(self, quantity: Quantity, *name: object) -> np.ndarray:
        if quantity.values:
            return self._next(np.array(quantity.values))
        return quantity.low + (quantity.high - quantity.low) * self.draws.uniform(*name)

    def whole(self, quantity: Quantity, *name: object) -> np.ndarray:
        if quantity.values:
            return self.number(quantity).astype(int)
        return (quantity.low + (quantity.high + 1 - quantity.low) * self.draws.uniform(*name)).astype(int)

    def vector(self, vector: Vector, *name: object) -> np.ndarray:
        if vector.values:
            return self._next(np.array(vector.values))
        return np.stack([self.number(axis, *name, k) for k, axis in enumerate(vector.axes)], axis=1)

    def direction(self, facing: Facing | SourceSpec, *name: object) -> np.ndarray:
        return to_vectors(self.number(facing.azimuth, *name, "az"), self.number(facing.elevation, *name, "el"))

    def inside(self, low: np.ndarray, high: np.ndarray, *name: object) -> np.ndarray:
        return low + (high - low) * self.draws.several(3).uniform(*name)

    def _next(self, values: np.ndarray) -> np.ndarray:
        self.counter, digit = np.divmod(self.counter, len(values))
        return values[digit]
