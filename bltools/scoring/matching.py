"""Pairing estimates with true sources, one to one."""

from dataclasses import dataclass

import numpy as np

from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import to_vectors
from bltools.storage.columns import Columns

MISS = 180.0


@dataclass(frozen=True)
class Matches:
    """For each (row, true source) unless noted. Errors are in degrees, and NaN for a source that was missed."""

    is_source: np.ndarray
    truth: np.ndarray  # (rows, sources, 3)
    found: np.ndarray  # (rows, sources, 3)
    azimuth: np.ndarray
    great_circle: np.ndarray
    hit: np.ndarray  # the estimate that is within the threshold, or -1
    estimates: np.ndarray  # (rows,): how many there are


def match(ambiguity: Ambiguity, labels: Columns, estimates: Columns, threshold: float = 5) -> Matches:
    """Errors pair the sources, for the least total, with as many of the most confident estimates.

    So guessing more cannot lower them. Hits pair as many sources as can be with any estimate within the threshold:
    in azimuth, or along the great circle if the array is solid and both sides have an elevation.
    """
    truth, found = vectors(labels), vectors(estimates)
    is_source, is_found = ~np.isnan(truth[..., 0]), ~np.isnan(found[..., 0])
    azimuth, great_circle = ambiguity.errors(found[:, None], truth[:, :, None])
    rank = np.argsort(np.argsort(-np.where(is_found, estimates.get("confidence", 0), -1), axis=1, kind="stable"))
    counts = is_found & (rank < is_source.sum(axis=1, keepdims=True))
    partner = assign(np.where(counts[:, None], great_circle, np.nan))
    apart = great_circle if not ambiguity.is_flat and has_elevation(labels, estimates) else azimuth
    hit = assign(np.where(apart <= threshold + 1e-6, apart, np.nan))
    rows, sources = np.ogrid[: len(truth), : truth.shape[1]]
    azimuth, great_circle = np.where(partner < 0, np.nan, np.stack([azimuth, great_circle])[:, rows, sources, partner])
    paired = np.where(partner[..., None] < 0, np.nan, found[rows, partner])
    return Matches(is_source, truth, paired, azimuth, great_circle, hit, is_found.sum(axis=1))


def has_elevation(*angles: Columns) -> bool:
    return all(not np.isnan(columns.get("elevation", np.nan)).all() for columns in angles)


def vectors(angles: Columns) -> np.ndarray:
    """(rows, sources, 3), and NaN where there is no azimuth."""
    azimuth = angles["azimuth"].reshape(len(angles["azimuth"]), -1).astype(float)
    found = to_vectors(azimuth, angles["elevation"].reshape(azimuth.shape) if "elevation" in angles else 0.0)
    return np.where(np.isnan(azimuth)[..., None], np.nan, found)


def assign(costs: np.ndarray) -> np.ndarray:
    """For (rows, a, b), each a's b or -1: as many pairs as are not NaN, and of those the cheapest."""
    filled = np.nan_to_num(costs, nan=1e6)
    partner = filled.argmin(axis=2)
    is_wanted = (partner[..., None] == np.arange(costs.shape[2])) & ~np.isnan(costs)
    for row in np.flatnonzero((is_wanted.sum(axis=1) > 1).any(axis=1)):
        from scipy.optimize import linear_sum_assignment

        first, second = linear_sum_assignment(filled[row])
        partner[row] = -1
        partner[row, first] = second
    return np.where(np.isnan(np.take_along_axis(costs, partner[..., None], axis=2)[..., 0]), -1, partner)
