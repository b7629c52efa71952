"""Polygons in the horizontal plane. `corners` is (corners, 2), and wall i runs from corner i to the next."""

import numpy as np


def area_and_perimeter(corners: np.ndarray) -> tuple[float, float]:
    following = np.roll(corners, -1, axis=0)
    return abs(_cross(corners, following).sum()) / 2, np.linalg.norm(following - corners, axis=1).sum()


def crossings(corners: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(..., walls): whether the segment between two points (..., 2) crosses each wall."""
    a, b = corners, np.roll(corners, -1, axis=0)
    start, end = start[..., None, :], end[..., None, :]
    parts_wall = (_cross(end - start, a - start) > 0) != (_cross(end - start, b - start) > 0)
    return parts_wall & (_cross(b - a, start - a) * _cross(b - a, end - a) < 0)


def is_simple(corners: np.ndarray) -> bool:
    """No wall is empty or crosses another."""
    following = np.roll(corners, -1, axis=0)
    has_length = (np.linalg.norm(following - corners, axis=1) > 1e-3).all()
    steps = (np.arange(len(corners))[:, None] - np.arange(len(corners)) + 1) % len(corners)
    return bool(has_length and not crossings(corners, corners, following)[steps > 2].any())


def clearance(corners: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., walls): the distance from points (..., 2) to each wall. Outside, the nearest one is negative."""
    walls = np.roll(corners, -1, axis=0) - corners
    offsets = points[..., None, :] - corners
    along = np.clip((offsets * walls).sum(axis=-1) / (walls**2).sum(axis=-1), 0, 1)
    distance = np.linalg.norm(offsets - along[..., None] * walls, axis=-1)
    inside = crossings(corners, points, corners.max(axis=0) + np.array([1, np.pi])).sum(axis=-1) % 2 == 1
    return np.where(~inside[..., None] & (distance == distance.min(axis=-1, keepdims=True)), -distance, distance)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
