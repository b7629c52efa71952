"""Errors of estimates, and their summary."""

from itertools import permutations

import numpy as np

from bltools.errors import InputError
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import to_vectors
from bltools.storage.files import Columns

MISS = 180.0
MOST_SOURCES = 6


def angular_errors(ambiguity: Ambiguity, truth: Columns, estimates: Columns) -> tuple[np.ndarray, np.ndarray]:
    """(rows, true sources): degrees in azimuth and along the great circle, or NaN for a source that was missed.

    Estimates are matched to sources one to one, for the least total error. Only as many of them count as there
    are sources, the most confident first, so that guessing more cannot help.
    """
    true, found = _vectors(truth), _vectors(estimates)
    count = true.shape[1]
    if count > MOST_SOURCES:
        raise InputError(f"records have {count} sources, and at most {MOST_SOURCES} can be scored")
    if found.shape[1] > count:
        confidence = np.where(np.isnan(found[..., 0]), -1, estimates.get("confidence", 0))
        found = np.take_along_axis(found, np.argsort(-confidence, axis=1, kind="stable")[:, :count, None], axis=1)
    found = np.pad(found, ((0, 0), (0, count - found.shape[1]), (0, 0)), constant_values=np.nan)
    azimuth, great_circle = ambiguity.errors(found[:, None], true[:, :, None])
    orders, sources = np.array(list(permutations(range(count)))), np.arange(count)
    cost = np.nan_to_num(great_circle, nan=MISS)
    best = orders[np.argmin([cost[:, sources, order].sum(axis=1) for order in orders], axis=0)]
    rows = np.arange(len(true))[:, None]
    return azimuth[rows, sources, best], great_circle[rows, sources, best]


def summary(errors: np.ndarray, threshold: float) -> dict[str, float]:
    """A miss, which is NaN, counts as 180°."""
    degrees = np.nan_to_num(errors, nan=MISS)
    q1, median, q3 = np.percentile(degrees, [25, 50, 75]).tolist()
    return {
        "n": len(errors),
        "missed": int(np.isnan(errors).sum()),
        "mean": float(degrees.mean()),
        "median": median,
        "q1": q1,
        "q3": q3,
        "rms": float(np.sqrt((degrees**2).mean())),
        f"within_{threshold:g}": float((errors <= threshold + 1e-6).mean()),
    }


def _vectors(angles: Columns) -> np.ndarray:
    azimuth = angles["azimuth"].reshape(len(angles["azimuth"]), -1).astype(float)
    return to_vectors(azimuth, angles["elevation"].reshape(azimuth.shape) if "elevation" in angles else 0.0)
