"""Finding the directions in which a spatial response peaks."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from bltools.geometry.ambiguity import Ambiguity, X, Z
from bltools.geometry.directions import unit

Response = Callable[[np.ndarray], np.ndarray]
"""Scores (windows, directions) for unit vectors (windows or 1, directions, 3)."""

FINEST = 0.25


class Grid:
    """Directions to scan: one angle in steps of a degree, or the sphere in steps of `step` degrees."""

    def __init__(self, ambiguity: Ambiguity, step: float | None = None) -> None:
        self.ambiguity, self.step = ambiguity, step
        self.directions = ambiguity.circle() if step is None else ambiguity.sphere(step)

    def peaks(self, scores: np.ndarray, count: int) -> np.ndarray:
        """(windows, count, 3): the highest local maxima, or NaN where there are fewer."""
        if count == 1:
            return self.directions[scores.argmax(axis=1)][:, None]
        # Of two equal neighbours, the first is the peak.
        around, later = (scores[:, self._neighbours], self._neighbours >= np.arange(len(self.directions))[:, None])
        is_peak = ((scores[..., None] > around) | ((scores[..., None] == around) & later)).all(axis=2)
        best = np.argsort(np.where(is_peak, -scores, np.inf), axis=1, kind="stable")[:, :count]
        return np.where(np.take_along_axis(is_peak, best, axis=1)[..., None], self.directions[best], np.nan)

    def refine(self, response: Response, found: np.ndarray) -> np.ndarray:
        """Climb from peaks of a sphere's grid, among ever closer neighbours."""
        if self.step is None:
            return found
        missing = np.isnan(found)
        found = np.where(missing, X, found)
        turns = np.arange(7) * 2 * np.pi / 7
        stencil = np.concatenate([np.zeros((1, 2)), np.stack([np.cos(turns), np.sin(turns)], axis=1)])
        # A climb goes only a step or two, so the tangents at its start serve throughout.
        east = unit(np.cross(np.where(np.abs(found[..., 2:]) > 0.9, X, Z), found))
        offsets, radius = stencil @ np.stack([east, np.cross(found, east)], axis=2), 0.6 * self.step
        windows, sources = np.ogrid[: len(found), : found.shape[1]]
        while radius > FINEST:
            tried = unit(found[:, :, None] + math.radians(radius) * offsets)
            best = response(tried.reshape(len(tried), -1, 3)).reshape(tried.shape[:3]).argmax(axis=2)
            found, radius = tried[windows, sources, best], 0.6 * radius
        return np.where(missing, np.nan, self.ambiguity.fold(found))

    @cached_property
    def _neighbours(self) -> np.ndarray:
        from scipy.spatial import KDTree

        distance, index = KDTree(self.directions).query(self.directions, 3 if self.step is None else 9)
        return np.where(distance < 1.9 * np.radians(self.step or 1), index, index[:, :1])
