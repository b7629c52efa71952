"""Directions as unit vectors and as angles.

Axes are right-handed with z up. Azimuth runs counter-clockwise from +x in [0, 360), and elevation up from the
horizontal, both in degrees.
"""

import numpy as np
from numpy.typing import ArrayLike

SOUND_SPEED = 343.0


def to_vectors(azimuth: ArrayLike, elevation: ArrayLike = 0.0) -> np.ndarray:
    """Unit vectors (..., 3). An elevation that is NaN, so unknown, counts as horizontal."""
    az, el = np.broadcast_arrays(np.radians(azimuth), np.radians(np.where(np.isnan(elevation), 0, elevation)))
    return np.stack([np.cos(el) * np.cos(az), np.cos(el) * np.sin(az), np.sin(el)], axis=-1)


def to_angles(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Azimuth and elevation of vectors (..., 3) of any length."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    # Rounding keeps 30 from coming back as 29.999999999999996, and -1e-15 from becoming 360.
    return np.degrees(np.arctan2(y, x)).round(9) % 360, np.degrees(np.arctan2(z, np.hypot(x, y))).round(9) + 0.0


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-30)


def angle_between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The great-circle angle in degrees, accurate also near 0 and 180."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))


def rotation(heading: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """Matrices (..., 3, 3) from an array's frame to the room's.

    The array's +x points to azimuth `heading` and elevation `pitch`; `roll` then lifts its +y.
    """
    front, left = to_vectors(heading, pitch), to_vectors(heading + 90)
    up = np.cross(front, left)
    cos, sin = np.cos(np.radians(roll))[..., None], np.sin(np.radians(roll))[..., None]
    return np.stack([front, cos * left + sin * up, cos * up - sin * left], axis=-1)


def sphere_points(step: float) -> np.ndarray:
    """A Fibonacci lattice of unit vectors about `step` degrees apart."""
    count = int(4 * np.pi / np.radians(step) ** 2)
    index = np.arange(count) + 0.5
    return to_vectors(index * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(1 - 2 * index / count)))
