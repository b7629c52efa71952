"""A scene's records: first their labels, then any of their responses, on any thread."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from bltools.acoustics import decay, kernels, layout, materials, response, reverberation
from bltools.acoustics.images import LatticeSum
from bltools.acoustics.room import Placement, Room, Sampling, patterns
from bltools.acoustics.scene import MAX_SECONDS, RoomSpec, Scene
from bltools.acoustics.schema import Quantity
from bltools.acoustics.timeline import OPEN_REACH
from bltools.chance import Draws, digest
from bltools.errors import InputError
from bltools.geometry.directions import unit
from bltools.parallel import Mapper
from bltools.storage.columns import Columns, take
from bltools.storage.limits import MAX_RECORD_BYTES, check_label_bytes

PROBES = 21
MANY = 100
"""The labels of fewer records cannot be too large."""

FILTER_SAMPLES = 32


class Simulator:
    def __init__(self, scene: Scene, torch_device: str | None = None) -> None:
        self.scene, self.torch_device = scene, torch_device
        self.mics = scene.array.geometry.mics
        self.lattice: LatticeSum = kernels.sum_lattice
        if torch_device:
            from bltools.acoustics import images_torch

            self.lattice = partial(images_torch.sum_lattice, device=torch_device)
        options = scene.simulation
        samples = round(options.duration * scene.sample_rate) if options.duration else self._default_samples()
        self.sampling = Sampling(
            scene.sample_rate, samples, options.highpass, options.fractional_delay, options.image_budget
        )
        points = [len(scene.motion.times)] * scene.moves
        self.shape = (sum(spec.most for spec in scene.emitters.values()), *points, len(self.mics), samples)
        if 4 * math.prod(self.shape) > MAX_RECORD_BYTES:
            remedy = "shorten simulation.duration" + " or motion.duration" * scene.moves
            raise InputError(f"one record would be {self.shape} samples, over 1 GB; {remedy}")
        for index in range(len(scene.room)):
            self._check_rt60(index)
        self._rooms = lru_cache(64)(self._build_room)
        self._field = lru_cache(16)(self._make_field)
        self._fixed_walls = lru_cache(4096)(self._settle_fixed_walls)

    def __reduce__(self) -> tuple[Any, ...]:
        """Its caches stay behind when it goes to another process."""
        return Simulator, (self.scene, self.torch_device)

    def plan(self, draws: Draws, spread: Mapper = map) -> Columns:
        """The labels of these records."""
        if len(draws.ids) > MANY:
            one = layout.draw_layouts(self.scene, draws[:1])
            check_label_bytes("these records", len(draws.ids) * sum(column.nbytes for column in one.values()))
        labels = layout.draw_layouts(self.scene, draws)
        self._check_direct_paths(labels)
        # Records that share a room share its walls. A room that is drawn has a key of its own.
        keys = -1 - np.arange(len(draws.ids))
        for index, spec in enumerate(self.scene.room):
            if not any(quantity.is_drawn for quantity in spec.quantities):
                rows = labels["room"] == index
                keys[rows] = draws.ids[rows] % self._period(spec)
        keys, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        parts = np.array_split(np.arange(len(keys)), -(-len(keys) // 48))
        tasks = ((keys[part], take(labels, firsts[part])) for part in parts)
        walls = np.concatenate(list(map(np.array, spread(self._settle, tasks))))[inverse]
        labels["absorption"], labels["rt60"], labels["tail_start"] = walls.T.copy()
        names = {"id": draws.ids, "split": draws.splits(), "fingerprint": self._fingerprints(draws, labels)}
        return names | layout.without_absent(self.scene, labels)

    def render(self, task: tuple[Columns, Draws]) -> np.ndarray:
        """(records, *shape) for rows of `plan`. Interferers follow the sources."""
        labels, draws = task
        out = np.empty((len(draws.ids), *self.shape), np.float32)
        moves = self.scene.moves
        for row, still in enumerate(self._placements(labels)):
            room = self._room(labels, row)
            points = self._placements(layout.along_paths(self.scene, labels, row)) if moves else [still]
            for index, path in enumerate(zip(*points, strict=True)):
                # One tail serves a whole path, so that its level does not dip between the points.
                noise: response.Noise = partial(self._tail_noise, room, labels, draws, row, index)
                noise = cache(noise) if moves else noise
                responses = out[row, index] if moves else out[row, index, None]
                for point, placement in enumerate(path):
                    if np.isnan(placement.source[0]):
                        responses[point] = 0
                    elif point and placement.is_at(path[point - 1]):
                        responses[point] = responses[point - 1]
                    else:
                        response.render(room, placement, self.sampling, noise, responses[point], self.lattice)
        return out

    def _room(self, labels: Columns, row: int) -> Room:
        size = tuple(labels["room_size"][row].tolist())
        return self._rooms(
            labels["room"][row], size, *(labels[name][row] for name in ("absorption", "temperature", "rt60"))
        )

    def _build_room(
        self, index: int, size: Sequence[float], absorption: float, celsius: float, rt60: float = 0
    ) -> Room:
        spec, bands = self.scene.room[index], materials.bands_below(self.scene.sample_rate)
        is_table = isinstance(spec.absorption, np.ndarray)
        walls = spec.absorption[..., :bands] if is_table else np.full((3, 2, 1), absorption)
        air = materials.air_absorption(celsius, spec.humidity)[:bands] if spec.air_absorption else None
        return Room(
            np.array(size),
            walls,
            materials.sound_speed(celsius),
            spec.reflection == "negative",
            air,
            spec.corners,
            rt60,
        )

    def _placements(self, labels: Columns) -> list[list[Placement]]:
        turns = layout.array_rotation(labels)
        mics = layout.mic_positions(self.scene, labels, turns)
        mic_patterns = patterns(self.scene.array.directivity, self._mic_facings(labels) @ turns.swapaxes(1, 2))
        points, emitted = [], []
        for role, spec in self.scene.emitters.items():
            points.append(labels[f"{role}_position"])
            emitted.append(patterns(spec.directivity, labels.get(f"{role}_facing", np.zeros_like(points[-1]))))
        records = zip(np.hstack(points), np.hstack(emitted), mics, mic_patterns, strict=True)
        return [[Placement(p, e, *array) for p, e in zip(ps, es, strict=True)] for ps, es, *array in records]

    def _mic_facings(self, labels: Columns) -> np.ndarray:
        """(records or 1, mics, 3), in the array's frame. Unless told, each faces outward, and a central one up."""
        if "mic_facing" in labels:
            return np.repeat(labels["mic_facing"][:, None], len(self.mics), axis=1)
        return unit(self.mics + np.array([0, 0, 1e-9]))[None]

    def _tail_noise(self, room: Room, labels: Columns, draws: Draws, row: int, index: int, samples: int) -> np.ndarray:
        facings = self._mic_facings(take(labels, np.array([row])))[0]
        field = self._field(round(room.sound_speed), tuple(patterns(self.scene.array.directivity, facings).flat))
        return field.noise(draws.generator(row, "tail", index), samples)

    def _make_field(self, sound_speed: float, mic_patterns: tuple[float, ...]) -> Any:
        from bltools.acoustics.diffuse import DiffuseField

        return DiffuseField(self.mics, self.scene.sample_rate, sound_speed, np.reshape(mic_patterns, (-1, 4)))

    def _period(self, spec: RoomSpec) -> int:
        """The number of ids after which this room comes round again with the same values."""
        return len(self.scene.room) * math.prod(quantity.combinations for quantity in spec.quantities)

    def _settle(self, task: tuple[np.ndarray, Columns]) -> list[tuple[float, float, float]]:
        keys, layouts = task
        return [
            self._fixed_walls(int(key)) if key >= 0 else self._settle_walls(layouts, row, placements[:1])
            for row, (key, placements) in enumerate(zip(keys, self._placements(layouts), strict=True))
        ]

    def _settle_fixed_walls(self, key: int) -> tuple[float, float, float]:
        """From probes that are the same whatever the seed, so that one scene file always means one room."""
        period = self._period(self.scene.room[key % len(self.scene.room)])
        ids = key + period * (Draws(0, np.arange(PROBES)).bits("probe") >> 40).astype(np.int64)
        layouts = layout.draw_layouts(self.scene, Draws(0, ids))
        return self._settle_walls(layouts, 0, [placements[0] for placements in self._placements(layouts)])

    def _settle_walls(self, layouts: Columns, row: int, probes: list[Placement]) -> tuple[float, float, float]:
        """The absorption, rt60 and tail_start of one row's room."""
        room, rt60 = self._room(layouts, row), layouts["rt60"][row]
        if rt60 == 0:
            room = reverberation.with_absorption(room, 1.0)
        elif rt60 > 0:
            method = self.scene.room[layouts["room"][row]].method
            absorption = reverberation.absorption_for(room, rt60, method, self.sampling, probes)
            room = reverberation.with_absorption(room, absorption)
        else:
            rt60 = 0 if room.is_free_field else round(decay.reverberation_time(room, materials.REFERENCE_BAND), 3)
            room = replace(room, rt60=rt60)
        mean = room.absorption.flat[0]
        if isinstance(self.scene.room[layouts["room"][row]].absorption, np.ndarray):
            mean = np.average(
                room.absorption[..., : materials.REFERENCE_BAND + 1][..., -1].mean(axis=1), weights=1 / room.box
            )
        start = response.tail_start(room, self.sampling)
        return mean, rt60, start / self.scene.sample_rate if start < self.sampling.samples else np.inf

    def _default_samples(self) -> int:
        """Enough for the longest reverberation time, and for the longest direct path."""
        seconds = max(map(self._longest_rt60, range(len(self.scene.room))))
        if seconds > MAX_SECONDS:
            raise InputError(f"room.absorption lets sound ring for over {MAX_SECONDS:g} s; give simulation.duration")
        speed = materials.sound_speed(min(spec.temperature.low for spec in self.scene.room))
        direct = math.ceil(self._longest_path() / speed * self.scene.sample_rate) + FILTER_SAMPLES
        return max(round(seconds * self.scene.sample_rate), direct)

    def _longest_rt60(self, index: int) -> float:
        spec = self.scene.room[index]
        if spec.rt60:
            return spec.rt60.high
        absorption = spec.absorption.low if isinstance(spec.absorption, Quantity) else np.nan
        room = self._build_room(index, _largest_size(spec).tolist(), absorption, spec.temperature.low)
        if room.is_free_field:
            return 0
        # In a dead room the first echoes outlast the decay.
        return max(decay.reverberation_time(room), 3 * room.size.max() / room.sound_speed)

    def _longest_path(self) -> float:
        array = self.scene.array
        ends = [0.0]
        for spec in (one for emitter in self.scene.emitters.values() for one in emitter.members):
            if not (spec.given("position", "path") or array.path):
                ends.append(spec.distance.high)
            elif all(room.size or room.floor for room in self.scene.room):
                ends += [math.hypot(*_largest_size(room)) for room in self.scene.room]
            else:
                corners = [c for v in (spec.position, array.position) if v for c in (v.lows, v.highs)]
                corners += [*spec.waypoints, *array.waypoints, [0, 0, 0]]
                roaming = 1.5 * OPEN_REACH * [spec.path, array.path].count("random")
                start = 0 if spec.position or spec.waypoints else spec.distance.high
                ends.append(math.hypot(*np.ptp(np.array(corners), axis=0)) + roaming + start)
        return max(ends) + np.linalg.norm(self.mics, axis=1).max() + 5 * array.position_error

    def _check_rt60(self, index: int) -> None:
        """For the hardest draw, so that no shard or training step fails where the others did not."""
        spec = self.scene.room[index]
        if spec.rt60 and spec.rt60.high > 0:
            shortest = min(filter(None, spec.rt60.values), default=spec.rt60.low)
            room = self._build_room(index, _largest_size(spec).tolist(), 0.5, spec.temperature.low)
            reverberation.check_rt60(room, shortest, spec.method)

    def _check_direct_paths(self, labels: Columns) -> None:
        farthest = labels.get("path_distance", labels["distance"]).max() + np.linalg.norm(self.mics, axis=1).max()
        seconds = farthest / materials.sound_speed(labels["temperature"].min())
        if seconds * self.scene.sample_rate >= self.sampling.samples:
            raise InputError(f"simulation.duration ends before the direct sound arrives, at {seconds:.3g} s; raise it")

    def _fingerprints(self, draws: Draws, labels: Columns) -> np.ndarray:
        """The same for the same draw of the same room, and otherwise different."""
        prints = draws.bits("fingerprint", digest(self.mics.round(6).tolist()))
        for name in ("room_size", "rt60", "array_position", "source_position"):
            for column in labels[name].reshape(len(prints), -1).T:
                prints = Draws(0, prints ^ column.astype(np.float32).view(np.uint32)).bits()
        return prints


def _largest_size(spec: RoomSpec) -> np.ndarray:
    if spec.corners is not None and spec.height:
        return np.append(np.ptp(spec.corners, axis=0), spec.height.high)
    assert spec.size
    return np.array(spec.size.highs)
