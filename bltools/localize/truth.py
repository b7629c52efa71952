"""The labels of a window: where its clip's sources are at that time, and which of them sound."""

import re

import numpy as np

from bltools.geometry.directions import to_angles, to_vectors
from bltools.storage.columns import Columns, take

OVER_TIME = re.compile(
    r"(interferer_)?(turns|path_(time|azimuth|elevation|distance))|(source|interferer|array|heading)_path"
)
LONG_ENOUGH = 0.25
"""A source is in a window if it sounds for half of it, or for so many seconds."""


def window_labels(labels: Columns, rows: np.ndarray, starts: np.ndarray, seconds: float) -> Columns:
    """For windows of so many seconds, from the `starts` of the records in `rows`. Their `time` is their middle."""
    own = take({name: column for name, column in labels.items() if not OVER_TIME.fullmatch(name)}, rows)
    own["time"] = starts + seconds / 2
    if "path_time" in labels:
        step, points = labels["path_time"][rows, 1], labels["path_time"].shape[1]
        before = np.minimum(own["time"] // step, points - 2).astype(int)
        share = (own["time"] / step - before)[:, None]
        azimuth, elevation, distance = (
            labels[f"path_{name}"][rows, :, before + np.arange(2)[:, None]]
            for name in ("azimuth", "elevation", "distance")
        )
        first, second = to_vectors(azimuth, elevation) * np.nan_to_num(distance, nan=1)[..., None]
        offsets = first + share[..., None] * (second - first)
        own["azimuth"], own["elevation"] = to_angles(offsets)
        own["distance"] = np.where(np.isnan(distance[0]), np.nan, np.linalg.norm(offsets, axis=2))
    if "turns" in labels:
        clipped = labels["turns"][rows].clip(starts[:, None, None, None], starts[:, None, None, None] + seconds)
        sounds = np.nansum(np.diff(clipped)[..., 0], axis=2) >= min(seconds / 2, LONG_ENOUGH) - 1e-9
        own |= {name: np.where(sounds, own[name], np.nan) for name in ("azimuth", "elevation", "distance")}
        own["count"] = np.isfinite(own["azimuth"]).sum(axis=1)
    return own
