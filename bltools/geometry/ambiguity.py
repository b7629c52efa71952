"""What an array can tell apart. Searching, training and scoring all ask here."""

import numpy as np

from bltools.geometry.directions import angle_between, sphere_points, to_angles, to_vectors, unit

X, Y, Z = np.eye(3)


class Ambiguity:
    """A line measures only the angle from its axis, and a flat array cannot tell its two sides apart.

    Of the directions that sound the same, the one on the side that `side` points to is reported.
    """

    def __init__(self, mics: np.ndarray) -> None:
        centred = mics - mics.mean(axis=0)
        variances, axes = np.linalg.eigh(centred.T @ centred / len(mics))
        spread = np.sqrt(np.maximum(variances, 0))
        # A typed or measured geometry is never exactly flat.
        dimensions = int((spread > min(0.02 * spread[2], 0.002)).sum())
        self.is_line, self.is_flat = dimensions == 1, dimensions == 2
        self.axis = _positive(axes[:, 2])
        if self.is_line:
            self.side = X if abs(self.axis[2]) > 0.999 else _positive(unit(np.cross(Z, self.axis)))
        else:
            self.side = _positive(axes[:, 0])
        self.is_round = bool(self.is_flat and self.side[2] > 0.999 and spread[1] > 0.9 * spread[2])
        """Level, and as wide one way as the other: azimuth can be found without knowing elevation."""

    @property
    def mirror(self) -> np.ndarray:
        """Folding mirrors along this: for a line only within its `plane`, and for a solid array not at all."""
        return self.side * (self.is_line or self.is_flat)

    def fold(self, vectors: np.ndarray) -> np.ndarray:
        """The unit vectors that are reported for these."""
        if self.is_line:
            along = (vectors @ self.axis)[..., None]
            return along * self.axis + np.linalg.norm(vectors - along * self.axis, axis=-1)[..., None] * self.side
        if self.is_flat:
            return vectors - 2 * np.minimum(vectors @ self.side, 0)[..., None] * self.side
        return vectors

    def report(self, vectors: np.ndarray, with_elevation: bool) -> tuple[np.ndarray, np.ndarray]:
        """Azimuth and elevation, which is NaN where it was not measured."""
        azimuth, elevation = to_angles(self.fold(vectors))
        return azimuth, elevation if self.measures_elevation(with_elevation) else np.full_like(elevation, np.nan)

    def measures_elevation(self, is_searched: bool) -> bool:
        return bool(abs(self.axis[2]) > 0.02) if self.is_line else is_searched

    def errors(self, estimate: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Degrees in azimuth (for a line, in the angle from its axis) and along the great circle."""
        estimate, truth = self.fold(estimate), self.fold(truth)
        great_circle = angle_between(estimate, truth)
        if self.is_line:
            return great_circle, great_circle
        return np.abs((to_angles(estimate)[0] - to_angles(truth)[0] + 180) % 360 - 180), great_circle

    @property
    def plane(self) -> np.ndarray:
        """Two unit vectors that span the directions which one angle describes."""
        return np.stack([self.axis, self.side] if self.is_line else [X, Y])

    def circle(self) -> np.ndarray:
        """The directions of `plane` that can be told apart, a degree apart and in order."""
        vectors = to_vectors(np.arange(360))[:, :2] @ self.plane
        return vectors[self._reported(vectors)]

    def sphere(self, step: float) -> np.ndarray:
        """The directions that a flat or solid array can tell apart, about `step` degrees apart."""
        vectors = sphere_points(step)
        return vectors[self._reported(vectors)]

    def classes(self, count: int) -> np.ndarray:
        """Class centres: of equal sectors with an edge at 180°, or from end to end of a line."""
        angles = np.linspace(0, 180, count) if self.is_line else (np.arange(count) + 0.5) * 360 / count - 180
        return to_vectors(angles)[:, :2] @ self.plane

    def class_of(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """The index into `classes` for each of (..., 3)."""
        degrees = np.degrees(np.arctan2(*np.moveaxis(self.fold(vectors) @ self.plane[::-1].T, -1, 0))).round(6)
        if self.is_line:
            return (np.abs(degrees) * (count - 1) / 180).round().astype(int)
        return ((degrees + 180) * count // 360).astype(int) % count

    def _reported(self, vectors: np.ndarray) -> np.ndarray:
        if not (self.is_line or self.is_flat):
            return np.ones(len(vectors), bool)
        return vectors @ self.side > -0.05 * abs(self.side[2]) - 1e-9


def _positive(vector: np.ndarray) -> np.ndarray:
    """The vector or its opposite: upward, or if it is level, toward +y or +x, whichever it is nearer to."""
    x, y, z = vector
    return vector * np.sign(z if abs(z) > 0.02 else y if abs(y) >= abs(x) - 1e-9 else x)
