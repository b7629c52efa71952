"""Whether points fit a record's room, and if not, why."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bltools.acoustics.materials import WALLS
from bltools.acoustics.scene import RoomSpec, SourceSpec
from bltools.geometry import floor_plan

ATTEMPTS = 600
NEAREST = {"fixed": 0.005, "drawn": 0.05, "anywhere": 0.5}
"""The least distance from a source to a microphone, by how the source was placed."""

Check = tuple[Any, str]
"""Which records are at fault, and why the first of them is."""


@dataclass(frozen=True)
class Site:
    """The rooms of some records, all from one entry of the scene."""

    room: RoomSpec
    size: np.ndarray  # (records, 3)

    @property
    def origin(self) -> np.ndarray:
        return np.zeros(3) if self.room.corners is None else np.append(self.room.corners.min(axis=0), 0)

    def check_source(
        self, role: str, spec: SourceSpec, index: int, points: np.ndarray, mics: np.ndarray
    ) -> list[Check]:
        """For one source at (records, times, 3), with the microphones at (records, times, mics, 3)."""
        noun = f"{role} {index}" + " on its path" * (points.shape[1] > 1)
        checks = [self.check_walls(f"{role}s", [noun], points, spec.margin * spec.is_drawn)]
        least = NEAREST["anywhere" if spec.is_anywhere else "drawn" if spec.is_drawn else "fixed"]
        if spec.given("distance") and spec.distance.high < 2 * least:
            least = NEAREST["fixed"]
        near = np.linalg.norm(points[:, :, None] - mics, axis=3) < least
        mic = np.argwhere(near)[0, 2] if near.any() else None
        checks.append(
            (near.any(axis=(1, 2)), f"{role}s: a {role} is within {least:g} m of microphone {mic}; move it away")
        )
        if self.room.corners is not None and spec.is_drawn and role == "source":
            hidden = floor_plan.crossings(self.room.corners, points[:, :, None, :2], mics[..., :2])
            checks.append((hidden.any(axis=(1, 2, 3)), "sources: a wall hides the source from the array"))
        return checks

    def check_mics(self, mics: np.ndarray, margin: np.ndarray | float) -> Check:
        nouns = [f"microphone {mic}" + " on its path" * (mics.shape[1] > 1) for mic in range(mics.shape[2])]
        return self.check_walls("array", nouns, mics.reshape(len(mics), -1, 3), margin)

    def check_walls(self, section: str, nouns: list[str], points: np.ndarray, least: np.ndarray | float) -> Check:
        """Points (records, points, 3), named by `nouns` in turn, must be so far inside the room."""
        room, size = self.room, self.size
        if not (room.size or room.floor):
            return np.zeros(len(size), bool), ""
        gaps = np.stack([points, size[:, None] - points], axis=3).reshape(*points.shape[:2], 6)
        if room.corners is not None:
            gaps = np.concatenate([gaps[..., 4:], floor_plan.clearance(room.corners, points[..., :2])], axis=2)
        margin = np.broadcast_to(np.maximum(least, 1e-6), gaps.shape[:2])
        bad = gaps.min(axis=2) < margin
        if not bad.any():
            return bad.any(axis=1), ""
        record, point = np.argwhere(bad)[0]
        wall = int(gaps[record, point].argmin())
        if room.corners is None:
            axis, far = divmod(wall, 2)
            name = f"the {WALLS[axis][far]}{' wall' * (axis < 2)} at {'xyz'[axis]} = {size[record, axis] * far:.4g}"
        else:
            name = f"the {WALLS[2][wall]}" if wall < 2 else f"the wall from {room.corners[wall - 2].tolist()}"
        where = f"{section}: {nouns[point % len(nouns)]}, at {points[record, point].round(3).tolist()},"
        if margin[record, point] > 1e-6:
            return bad.any(axis=1), (
                f"{where} is not {margin[record, point]:.3g} m inside {name}, and {ATTEMPTS} draws did no better; "
                f"change its ranges or {section}.margin, and check that lengths are in metres"
            )
        return bad.any(axis=1), f"{where} is on or beyond {name}; move it inside, and check that lengths are in metres"
