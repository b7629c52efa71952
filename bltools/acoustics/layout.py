"""Drawing each record's room, array and sources from a scene."""

import numpy as np

from bltools.acoustics import timeline
from bltools.acoustics.sampler import Sampler
from bltools.acoustics.scene import RoomSpec, Scene, SourceSpec
from bltools.acoustics.schema import Quantity
from bltools.acoustics.site import ATTEMPTS, Check, Site
from bltools.chance import Draws
from bltools.errors import InputError
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import rotation, to_angles, unit
from bltools.storage.columns import Columns, join, take

ATTEMPTS_PER_ROOM = 100
ATTEMPTS_PER_SOURCE = 6
ARRAY_MARGIN = 0.5
PREFIXES = {"source": "", "interferer": "interferer_"}
SEEN = ("azimuth", "elevation", "distance")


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


def without_absent(scene: Scene, columns: Columns) -> Columns:
    """NaN for the sources past each record's count."""
    for role, spec in scene.emitters.items():
        prefix = PREFIXES[role]
        absent = np.arange(spec.most) >= columns[f"{prefix}count"][:, None]
        names = [prefix + name for name in (*SEEN, "level", "turns", *(f"path_{name}" for name in SEEN))]
        for name in columns.keys() & {*names, f"{role}_position", f"{role}_facing", f"{role}_path"}:
            columns[name][absent] = np.nan
    return columns


def along_paths(scene: Scene, columns: Columns, row: int) -> Columns:
    """One moving record as a still one for each point of its paths."""
    still = take(
        {name: column for name, column in columns.items() if "path" not in name and "turns" not in name},
        np.full(len(scene.motion.times), row),
    )
    still["array_position"], still["heading"] = columns["array_path"][row], columns["heading_path"][row]
    for role, spec in scene.emitters.items():
        still[f"{role}_position"] = columns[f"{role}_path"][row].swapaxes(0, 1)
        if spec.facing is None:
            still[f"{role}_facing"] = unit(still["array_position"][:, None] - still[f"{role}_position"])
    return still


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
    sampler = Sampler(draws.branch("room", attempt // ATTEMPTS_PER_ROOM), draws.ids // len(scene.room))
    columns = _draw_walls(room, sampler)
    site = Site(room, columns["room_size"])
    # Whatever does not have to fit the room is drawn once, so that no value is favoured for being easy to place.
    for role, spec in scene.emitters.items():
        columns |= _draw_sounds(scene, role, spec, sampler, draws)
    sampler.draws = draws.branch("placement", attempt)
    margin = _draw_array(scene, site, sampler, columns)
    turn = array_rotation(columns)
    mics = mic_positions(scene, columns, turn)[:, None]
    checks = [site.check_mics(mics, margin)]
    for role, spec in scene.emitters.items():
        checks += _draw_sources(scene, role, spec, sampler, columns, site, turn, mics)
    if scene.moves:
        checks += _draw_paths(scene, sampler, columns, site)
    reason = next((reason for faults, reason in checks if faults.any()), "")
    return columns, np.any([faults for faults, _ in checks], axis=0), reason


def _draw_walls(room: RoomSpec, sampler: Sampler) -> Columns:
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


def _draw_sounds(scene: Scene, role: str, spec: SourceSpec, sampler: Sampler, draws: Draws) -> Columns:
    """How many sources there are, how loud, and when they sound."""
    sampler.draws = draws
    columns, levels, turns = {"count": sampler.whole(spec.count, role, "count")}, [], []
    for index, one in enumerate(spec.members if spec.has("level", *spec.TIMES) else ()):
        sampler.draws = draws.branch(role, index)
        levels.append(sampler.number(one.level, "level"))
        turns.append(timeline.turns(one, sampler, scene.motion.duration if scene.moves else None))
    if spec.has("level"):
        columns["level"] = np.stack(levels, axis=1)
    if spec.has(*spec.TIMES):
        most = max(own.shape[1] for own in turns)
        padded = [np.pad(own, ((0, 0), (0, most - own.shape[1]), (0, 0)), constant_values=np.nan) for own in turns]
        columns["turns"] = np.stack(padded, axis=1)
    return {PREFIXES[role] + name: column for name, column in columns.items()}


def _draw_array(scene: Scene, site: Site, sampler: Sampler, columns: Columns) -> np.ndarray | float:
    """Adds its columns, and gives the margin that it must keep from the walls."""
    array, count = scene.array, len(site.size)
    margin: np.ndarray | float = 0.0
    if array.waypoints:
        columns["array_position"] = np.tile(array.waypoints[0], (count, 1))
    elif array.position is not None:
        columns["array_position"] = sampler.vector(array.position, "array")
        margin = (array.margin or 0) * array.position.is_drawn
    elif site.room.size or site.room.floor:
        margin = np.minimum(ARRAY_MARGIN, site.size.min(axis=1)[:, None] / 4) if array.margin is None else array.margin
        columns["array_position"] = sampler.inside(site.origin + margin, site.origin + site.size - margin, "array")
    else:
        columns["array_position"] = np.zeros((count, 3))
    for angle in ("heading", "pitch", "roll"):
        columns[angle] = sampler.number(getattr(array, angle), angle)
    if array.facing:
        columns["mic_facing"] = sampler.direction(array.facing, "mic facing")
    if array.position_error:
        errors = sampler.draws.several(array.geometry.mics.size).normal("mic error")
        columns["mic_error"] = array.position_error * errors.reshape(count, -1, 3)
    return margin


def _draw_sources(
    scene: Scene,
    role: str,
    spec: SourceSpec,
    sampler: Sampler,
    columns: Columns,
    site: Site,
    turn: np.ndarray,
    mics: np.ndarray,
) -> list[Check]:
    """Adds their columns. Each after the first has several tries, or a crowd would hardly ever fit."""
    centre, prefix = columns["array_position"], PREFIXES[role]
    points, facings = np.empty((2, len(centre), spec.most, 3))
    checks: list[Check] = []
    for index, one in enumerate(spec.members):
        # The first is placed even where it is absent, since it probes the room.
        matters = (index < columns[f"{prefix}count"]) | (index == 0)
        has_failed = np.any([np.zeros(len(centre), bool), *(faults for faults, _ in checks)], axis=0)
        counter, pending, own = sampler.counter, matters & ~has_failed, []
        points[:, index] = points[:, 0]
        for attempt in range(ATTEMPTS_PER_SOURCE if index else 1):
            if attempt:  # listed values that are too close to an earlier source's give way to others
                skipped = sampler.draws.bits(role, index, attempt) >> 32 if spec.separation else 0
                again = Sampler(sampler.draws.branch(attempt), counter + np.int64(skipped))
            points[pending, index] = _position(one, again if attempt else sampler, site, centre, turn, role, index)[
                pending
            ]
            if not pending.any():
                break
            own = site.check_source(role, one, index, points[:, index, None], mics)
            if index and spec.separation:
                own.append(_check_separation(scene, role, spec, (points[:, : index + 1] - centre[:, None]) @ turn))
            own = [(faults & matters, why) for faults, why in own]
            if not (pending := np.any([faults for faults, _ in own], axis=0)).any():
                break
        checks += own
        toward = unit(centre - points[:, index])
        facings[:, index] = sampler.direction(spec.facing, role, index, "facing") if spec.facing else toward
    columns |= _seen(prefix, (points - centre[:, None]) @ turn) | {f"{role}_position": points}
    if spec.directivity != 1:
        columns[f"{role}_facing"] = facings
    return checks


def _position(
    spec: SourceSpec, sampler: Sampler, site: Site, centre: np.ndarray, turn: np.ndarray, *name: object
) -> np.ndarray:
    if spec.waypoints:
        return np.tile(spec.waypoints[0], (len(centre), 1))
    if spec.position:
        return sampler.vector(spec.position, *name)
    if spec.is_anywhere:
        return sampler.inside(site.origin, site.origin + site.size, *name)
    offset = sampler.direction(spec, *name) * sampler.number(spec.distance, *name)[:, None]
    return centre + np.einsum("rij,rj->ri", turn, offset)


def _check_separation(scene: Scene, role: str, spec: SourceSpec, offsets: np.ndarray) -> Check:
    apart = Ambiguity(scene.array.geometry.mics).errors(unit(offsets[:, :-1]), unit(offsets[:, -1:]))[1]
    why = f"{role}s: {offsets.shape[1]} cannot all be {spec.separation:g}° apart for this array; lower separation"
    return apart.min(axis=1) < spec.separation - 1e-6, why


def _draw_paths(scene: Scene, sampler: Sampler, columns: Columns, site: Site) -> list[Check]:
    """Adds the columns of everything's way from where it was placed."""
    array, motion, draws, start = scene.array, scene.motion, sampler.draws, columns["array_position"]
    clearance = (array.margin or ARRAY_MARGIN) + np.linalg.norm(array.geometry.mics, axis=1).max()
    columns["path_time"] = np.tile(motion.times, (len(start), 1))
    centres = columns["array_path"] = timeline.path(array, start, sampler, motion, site, clearance, None)
    columns["heading_path"] = columns["heading"][:, None] + np.outer(sampler.number(array.turn, "turn"), motion.times)
    turns = rotation(columns["heading_path"], columns["pitch"][:, None], columns["roll"][:, None])
    shape = array.geometry.mics + columns.get("mic_error", np.zeros((1, 1, 1)))
    mics = centres[:, :, None] + shape[:, None] @ turns.swapaxes(2, 3)
    checks = [site.check_mics(mics, 0)]
    for role, spec in scene.emitters.items():
        paths, prefix = [], PREFIXES[role]
        for index, one in enumerate(spec.members):
            sampler.draws = draws.branch(role, index)
            paths.append(
                timeline.path(one, columns[f"{role}_position"][:, index], sampler, motion, site, one.margin, start)
            )
            matters = index < columns[f"{prefix}count"]
            checks += [(faults & matters, why) for faults, why in site.check_source(role, one, index, paths[-1], mics)]
        columns[f"{role}_path"] = np.stack(paths, axis=1)
        columns |= _seen(
            f"{prefix}path_", np.einsum("rspi,rpij->rspj", columns[f"{role}_path"] - centres[:, None], turns)
        )
    return checks


def _seen(prefix: str, offsets: np.ndarray) -> Columns:
    values = (*to_angles(offsets), np.linalg.norm(offsets, axis=-1).round(9))
    return {prefix + name: value for name, value in zip(SEEN, values, strict=True)}
