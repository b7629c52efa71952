"""One room, one source and one array, as the simulator takes them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bltools.acoustics.delays import DelayName
from bltools.geometry.floor_plan import area_and_perimeter


@dataclass(frozen=True)
class Room:
    size: np.ndarray  # (3,); around the floor plan, if there is one
    absorption: np.ndarray  # (3, 2, bands), as materials.WALLS; one band stands for all
    sound_speed: float
    negative: bool = False
    air: np.ndarray | None = None  # (bands,), per metre
    corners: np.ndarray | None = None
    rt60: float = 0.0  # every image that arrives within this time counts, however faint

    @property
    def is_free_field(self) -> bool:
        return bool(self.absorption.flat[0] == 1 and self.absorption.min() == 1)

    @property
    def reflection(self) -> np.ndarray:
        return -np.sqrt(1 - self.absorption) if self.negative else np.sqrt(1 - self.absorption)

    @property
    def box(self) -> np.ndarray:
        """The size of a box whose walls a ray meets as often as it meets this room's."""
        if self.corners is None:
            return self.size
        area, perimeter = area_and_perimeter(self.corners)
        return np.array([4 * area / perimeter, 4 * area / perimeter, self.size[2]])

    @property
    def volume(self) -> float:
        return (
            math.prod(self.size.tolist())
            if self.corners is None
            else area_and_perimeter(self.corners)[0] * self.size[2]
        )

    @cached_property
    def loss(self) -> np.ndarray:
        """(bands, 3): k in exp(-k · metres), the energy that the walls leave to a ray along each axis."""
        return -np.log(np.maximum(1 - self.absorption, 1e-12)).sum(axis=1).T / (2 * self.box)

    @cached_property
    def absorbing_paths(self) -> float:
        """The product over the axes of the metres in which the walls leave 1 / e of the energy, in its slowest band."""
        return 1 / np.maximum(self.loss.min(axis=0), 1e-9).prod()


@dataclass(frozen=True)
class Placement:
    """In the room's frame. A pattern (w, x, y, z) has gain w + (x, y, z) · u toward the unit vector u."""

    source: np.ndarray  # (3,)
    source_pattern: np.ndarray  # (4,)
    mics: np.ndarray  # (mics, 3)
    mic_patterns: np.ndarray  # (mics, 4)

    def is_at(self, other: "Placement") -> bool:
        return np.array_equal(self.source, other.source) and np.array_equal(self.mics, other.mics)


@dataclass(frozen=True)
class Sampling:
    sample_rate: int
    samples: int
    highpass: float | None = None  # None: the default filter, wherever walls reflect
    fractional_delay: DelayName = "sinc"
    image_budget: float = 3e6
    faintest: float = 1e-4  # after a room's rt60, an image counts if the walls leave it this much: -80 dB


def patterns(omni_share: float, facing: np.ndarray) -> np.ndarray:
    """First-order patterns (..., 4) with a gain of one toward the unit vectors `facing`."""
    return np.concatenate([np.full((*facing.shape[:-1], 1), omni_share), (1 - omni_share) * facing], axis=-1)
