"""Drawing each record's room, array and sources from a scene."""

from dataclasses import dataclass

import numpy as np

from bltools.acoustics.materials import WALLS
from bltools.acoustics.scene import Facing, RoomSpec, Scene, SourceSpec
from bltools.acoustics.schema import Quantity, Vector
from bltools.chance import Draws
from bltools.errors import InputError
from bltools.geometry import floor_plan
from bltools.geometry.directions import rotation, to_angles, to_vectors, unit
from bltools.storage.files import Columns, join, take

ATTEMPTS = 600
ATTEMPTS_PER_ROOM = 100
ARRAY_MARGIN = 0.5
NEAREST = {"fixed": 0.005, "drawn": 0.05, "anywhere": 0.5}
"""The least distance from a source to a microphone, by how the source was placed."""


@dataclass
class _Sampler:
    """Draws ranges, and counts through lists of values as through the digits of a number."""

    draws: Draws
    counter: np.ndarray

    def number(self, quantity: Quantity, *name: object) -> np.ndarray:
        if quantity.values:
            return self._next(np.array(quantity.values))
        return quantity.low + (quantity.high - quantity.low) * self.draws.uniform(*name)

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


@dataclass(frozen=True)
class _Rule:
    """Points (records, points, 3) that must be `margin` inside the room."""

    section: str
    noun: str
    points: np.ndarray
    margin: np.ndarray | float


def draw_layouts(scene: Scene, draws: Draws) -> Columns:
    """A column for each thing that a record's geometry depends on. Rooms, then their lists, change fastest."""
    rooms = draws.ids % len(scene.room)
    # The first few come alone, so that an impossible scene fails at once.
    groups = [
        part
        for room in np.unique(rooms)
        for part in np.split(np.flatnonzero(rooms == room), range(16, len(rooms), 1 << 15))
        if len(part)
    ]
    columns = join([_draw_room(scene, scene.room[rooms[rows[0]]], draws[rows]) for rows in groups])
    return take(columns, np.argsort(np.concatenate(groups))) | {"room": rooms}


def mic_positions(scene: Scene, columns: Columns, turn: np.ndarray) -> np.ndarray:
    """(records, mics, 3), in the room."""
    mics = scene.array.geometry.mics + columns.get("mic_error", 0)
    return columns["array_position"][:, None] + mics @ turn.swapaxes(1, 2)


def array_rotation(columns: Columns) -> np.ndarray:
    return rotation(columns["heading"], columns["pitch"], columns["roll"])


def _draw_room(scene: Scene, room: RoomSpec, draws: Draws) -> Columns:
    pending = np.arange(len(draws.ids))
    columns: Columns = {}
    for attempt in range(ATTEMPTS):
        drawn, faults, reason = _attempt(scene, room, draws[pending], attempt)
        for name, column in drawn.items():
            columns.setdefault(name, column)[pending] = column
        if not faults.any():
            return columns
        pending = pending[faults]
    raise InputError(reason)


def _attempt(scene: Scene, room: RoomSpec, draws: Draws, attempt: int) -> tuple[Columns, np.ndarray, str]:
    """One draw for each record, which records must be drawn again, and why the first of them must."""
    array, count = scene.array, len(draws.ids)
    sampler = _Sampler(draws.branch("room", attempt // ATTEMPTS_PER_ROOM), draws.ids // len(scene.room))
    columns = _draw_walls(room, sampler)
    sampler.draws = draws.branch("placement", attempt)
    size = columns["room_size"]
    origin = np.zeros(3) if room.corners is None else np.append(room.corners.min(axis=0), 0)

    margin: np.ndarray | float = 0.0
    if array.position is not None:
        columns["array_position"] = sampler.vector(array.position, "array")
        margin = (array.margin or 0) * array.position.is_drawn
    elif room.size or room.floor:
        margin = np.minimum(ARRAY_MARGIN, size.min(axis=1)[:, None] / 4) if array.margin is None else array.margin
        columns["array_position"] = sampler.inside(origin + margin, origin + size - margin, "array")
    else:
        columns["array_position"] = np.zeros((count, 3))
    for angle in ("heading", "pitch", "roll"):
        columns[angle] = sampler.number(getattr(array, angle), angle)
    if array.facing:
        columns["mic_facing"] = sampler.direction(array.facing, "mic facing")
    if array.position_error:
        errors = sampler.draws.several(array.geometry.mics.size).normal("mic error")
        columns["mic_error"] = array.position_error * errors.reshape(count, -1, 3)
    turn = array_rotation(columns)
    mics = mic_positions(scene, columns, turn)
    checks = [_check_walls(room, size, _Rule("array", "microphone", mics, margin))]

    for role, spec in scene.emitters.items():
        columns |= _draw_sources(role, spec, sampler, columns, origin, turn)
        points = columns[f"{role}_position"]
        checks.append(_check_walls(room, size, _Rule(f"{role}s", role, points, spec.margin * spec.is_drawn)))
        checks.append(_check_nearness(role, spec, points, mics))
        if room.corners is not None and spec.is_drawn and role == "source":
            hidden = floor_plan.crossings(room.corners, points[:, :, None, :2], mics[:, None, :, :2])
            checks.append(
                (hidden.reshape(count, -1).sum(axis=1) > 0, "sources: a wall hides the source from the array")
            )
    reason = next((reason for faults, reason in checks if faults.any()), "")
    return columns, np.any([faults for faults, _ in checks], axis=0), reason


def _draw_walls(room: RoomSpec, sampler: _Sampler) -> Columns:
    nothing = np.full(len(sampler.counter), np.nan)
    size = sampler.vector(room.size, "size") if room.size else np.full((len(nothing), 3), np.inf)
    if room.corners is not None and room.height:
        size[:, :2], size[:, 2] = np.ptp(room.corners, axis=0), sampler.number(room.height, "height")
    is_uniform = isinstance(room.absorption, Quantity)
    return {
        "room_size": size,
        "rt60": sampler.number(room.rt60, "rt60") if room.rt60 else nothing.copy(),
        "absorption": sampler.number(room.absorption, "absorption") if is_uniform else nothing.copy(),
        "temperature": sampler.number(room.temperature, "temperature"),
    }


def _draw_sources(
    role: str, spec: SourceSpec, sampler: _Sampler, columns: Columns, origin: np.ndarray, turn: np.ndarray
) -> Columns:
    centre = columns["array_position"]
    positions, facings = [], []
    for index in range(spec.count):
        if spec.position:
            position = sampler.vector(spec.position, role, index)
        elif spec.is_anywhere:
            position = sampler.inside(origin, origin + columns["room_size"], role, index)
        else:
            offset = sampler.direction(spec, role, index) * sampler.number(spec.distance, role, index)[:, None]
            position = centre + np.einsum("rij,rj->ri", turn, offset)
        positions.append(position)
        facings.append(
            sampler.direction(spec.facing, role, index, "facing") if spec.facing else unit(centre - position)
        )
    points = np.stack(positions, axis=1)
    offsets = (points - centre[:, None]) @ turn
    azimuth, elevation = to_angles(offsets)
    prefix = "" if role == "source" else f"{role}_"
    seen = {"azimuth": azimuth, "elevation": elevation, "distance": np.linalg.norm(offsets, axis=2).round(9)}
    drawn = {prefix + name: column for name, column in seen.items()} | {f"{role}_position": points}
    return drawn | ({f"{role}_facing": np.stack(facings, axis=1)} if spec.directivity != 1 else {})


def _check_walls(room: RoomSpec, size: np.ndarray, rule: _Rule) -> tuple[np.ndarray, str]:
    if not (room.size or room.floor):
        return np.zeros(len(size), bool), ""
    gaps = np.stack([rule.points, size[:, None] - rule.points], axis=3).reshape(*rule.points.shape[:2], 6)
    if room.corners is not None:
        gaps = np.concatenate([gaps[..., 4:], floor_plan.clearance(room.corners, rule.points[..., :2])], axis=2)
    margin = np.broadcast_to(np.maximum(rule.margin, 1e-6), gaps.shape[:2])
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
    where = f"{rule.section}: {rule.noun} {point}, at {rule.points[record, point].round(3).tolist()},"
    if margin[record, point] > 1e-6:
        return bad.any(axis=1), (
            f"{where} is not {margin[record, point]:.3g} m inside {name}, and {ATTEMPTS} draws did no better; "
            f"change its ranges or {rule.section}.margin, and check that lengths are in metres"
        )
    return bad.any(axis=1), f"{where} is on or beyond {name}; move it inside, and check that lengths are in metres"


def _check_nearness(role: str, spec: SourceSpec, points: np.ndarray, mics: np.ndarray) -> tuple[np.ndarray, str]:
    least = NEAREST["anywhere" if spec.is_anywhere else "drawn" if spec.is_drawn else "fixed"]
    if spec.given("distance") and spec.distance.high < 2 * least:
        least = NEAREST["fixed"]
    near = np.linalg.norm(points[:, :, None] - mics[:, None], axis=3) < least
    mic = np.argwhere(near)[0, 2] if near.any() else None
    return near.any(axis=(1, 2)), f"{role}s: a {role} is within {least:g} m of microphone {mic}; move it away"
