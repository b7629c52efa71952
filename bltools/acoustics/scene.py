"""The scene file. docs/scenes.md describes each key."""

import math
import sys
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator, model_validator

from bltools.acoustics.array_spec import Shape
from bltools.acoustics.delays import DelayName
from bltools.acoustics.materials import is_number, wall_absorption
from bltools.acoustics.schema import Quantity, Section, Vector, between, default, validate
from bltools.errors import choice
from bltools.geometry import floor_plan
from bltools.storage.files import Location
from bltools.storage.typed import MAX_BYTES, parse_yaml, read_text

PATTERNS = {
    "omni": 1.0,
    "subcardioid": 0.75,
    "cardioid": 0.5,
    "supercardioid": 0.366,
    "hypercardioid": 0.25,
    "figure-eight": 0.0,
}
MAX_LENGTH = 200.0
MAX_SECONDS = 30.0
MAX_POINTS = 20_000
METRES = "metres, not millimetres"


def _pattern(value: Any) -> Any:
    return value if is_number(value) else PATTERNS[choice("directivity", str(value), PATTERNS)]


def _or_none(word: str) -> BeforeValidator:
    return BeforeValidator(lambda value: None if str(value).lower() == word else value)


AnyCase = BeforeValidator(lambda value: str(value).lower())
Angle = Annotated[Quantity, between(-360, 720, "degrees")]
Tilt = Annotated[Quantity, between(-90, 90, "degrees up from the horizontal")]
Position = Annotated[Vector, between(-MAX_LENGTH, MAX_LENGTH, METRES)]
Time = Annotated[Quantity, between(0, 3600, "seconds")]
Margin = Annotated[float, between(0, 20, METRES)]
Pattern = Annotated[float, BeforeValidator(_pattern), between(0, 1)]


def _absorption(spec: Any) -> Quantity | np.ndarray:
    """One quantity for all walls and bands, or a table of them."""
    if not is_number(spec) and not (isinstance(spec, dict) and spec.keys() & {"min", "max", "values"}):
        return wall_absorption(spec)
    quantity = Quantity.model_validate(spec)
    for value in (quantity.low, quantity.high):
        wall_absorption(value)
    return quantity


class RoomSpec(Section):
    size: Annotated[Vector, between(0.2, MAX_LENGTH, METRES)] | None = None
    floor: list[tuple[float, float]] | None = Field(None, min_length=3, max_length=64)
    height: Annotated[Quantity, between(0.2, MAX_LENGTH, METRES)] | None = None
    rt60: Annotated[Quantity, between(0, 20, "seconds")] | None = None
    absorption: Annotated[Any, PlainValidator(_absorption)] = None
    method: Annotated[Literal["measured", "sabine", "eyring", "lehmann"], AnyCase] = "measured"
    reflection: Annotated[Literal["positive", "negative"], AnyCase] = "positive"
    air_absorption: bool = False
    temperature: Annotated[Quantity, between(-30, 60, "degrees Celsius")] = default(20)
    humidity: Annotated[float, between(1, 100, "per cent")] = 50

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.given("rt60", "absorption")) != 1:
            raise ValueError("give either rt60 (0 for a free field) or absorption")
        if not self.rt60 and self.given("method"):
            raise ValueError("method turns an rt60 into absorption; remove it, or give rt60")
        shape = self.given("size", "floor", "height")
        if shape not in (["size"], ["floor", "height"]) and (shape or not self.rt60 or self.rt60.high > 0):
            raise ValueError("give size: [x, y, z], or floor: [[x, y], ...] with height")
        if self.corners is not None:
            if np.abs(self.corners).max() > MAX_LENGTH:
                raise ValueError(f"floor reaches past {MAX_LENGTH:g} m; is it in another unit? Give {METRES}")
            if not floor_plan.is_simple(self.corners) or floor_plan.area_and_perimeter(self.corners)[0] < 0.04:
                raise ValueError("floor must list each corner once, in order around the room")
            if isinstance(self.absorption, np.ndarray) and np.ptp(self.absorption[:2], axis=(0, 1)).any():
                raise ValueError("a floor plan takes one absorption for its walls: use walls, floor and ceiling")
        return self

    @cached_property
    def corners(self) -> np.ndarray | None:
        if self.floor is None:
            return None
        return np.array(self.floor[:-1] if self.floor[0] == self.floor[-1] else self.floor)

    @property
    def quantities(self) -> list[Quantity | Vector]:
        fields = (self.size, self.height, self.rt60, self.absorption, self.temperature)
        return [field for field in fields if isinstance(field, Quantity | Vector)]


class Facing(Section):
    azimuth: Angle = default(0)
    elevation: Tilt = default(0)


def _path(value: Any) -> Any:
    if isinstance(value, str):
        return choice("path", value, ["random"])
    points = np.array(value, object)
    if points.ndim != 2 or points.shape[1] != 3 or len(points) < 2 or not all(map(is_number, points.flat)):
        raise ValueError("give random, or two or more waypoints as in [[1, 1, 1.5], [4, 2, 1.5]]")
    if not np.abs(points.astype(float)).max() <= MAX_LENGTH:
        raise ValueError(f"it reaches past {MAX_LENGTH:g} m; is it in another unit? Give {METRES}")
    return points.astype(float).tolist()


class Mover(Section):
    path: Annotated[Any, PlainValidator(_path)] = None
    speed: Annotated[Quantity, between(0, 50, "metres a second")] = default({"min": 0.5, "max": 1.2})

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.waypoints and (placed := self.given("position", "distance", "azimuth", "elevation")):
            raise ValueError(f"a path starts at its first waypoint; remove {placed[0]}")
        return self

    @property
    def waypoints(self) -> list[list[float]]:
        return self.path if isinstance(self.path, list) else []


class Motion(Section):
    duration: Annotated[float, between(0.01, 3600, "seconds")] = 10
    step: Annotated[float, between(0.002, 2, "seconds")] = 0.1

    @property
    def times(self) -> np.ndarray:
        """Of the points at which responses are computed. The last is at or after the end."""
        return np.arange(math.ceil(self.duration / self.step - 1e-9) + 1) * self.step


class ArraySpec(Shape, Mover):
    position: Annotated[Position | None, _or_none("random")] = None
    margin: Margin | None = None
    heading: Angle = default(0)
    pitch: Tilt = default(0)
    roll: Angle = default(0)
    turn: Annotated[Quantity, between(-720, 720, "degrees a second")] = default(0)
    position_error: Annotated[float, between(0, 0.1, METRES)] = 0
    directivity: Pattern = 1
    facing: Annotated[Facing | None, _or_none("outward")] = None


class SourceSpec(Mover):
    TIMES: ClassVar = ("start", "stop", "talk", "pause")
    SHARED: ClassVar = ("count", "separation", "directivity", "facing", "each")

    count: Annotated[Quantity, between(0, 8)] = default(1)
    separation: Annotated[float, between(0, 180, "degrees")] = 0
    level: Annotated[Quantity, between(-60, 60, "decibels")] = default(0)
    distance: Annotated[Quantity, between(0, MAX_LENGTH, METRES)] = default({"min": 1, "max": 2})
    azimuth: Angle = default({"min": 0, "max": 360})
    elevation: Tilt = default(0)
    position: Annotated[Position | None, _or_none("random")] = None
    margin: Margin = 0.1
    directivity: Pattern = 1
    facing: Annotated[Facing | None, _or_none("array")] = None
    start: Time = default(0)
    stop: Time | None = None
    talk: Annotated[Quantity, between(0.05, 3600, "seconds")] | None = None
    pause: Time = default(1)
    each: list["SourceSpec"] = Field([], max_length=8)

    @classmethod
    def expand(cls, data: Any) -> Any:
        """A list describes each source; beside `each`, keys hold for all that do not say otherwise."""
        data = {"each": data} if isinstance(data, list) else data
        own = data.get("each") if isinstance(data, dict) else None
        if not own or not isinstance(own, list) or not all(isinstance(one, dict) for one in own):
            return data
        for key in {"count"} & data.keys() | {key for one in own for key in one if key in cls.SHARED}:
            raise ValueError(
                "a list of sources sets their count"
                if key == "count"
                else f"{key} is for all sources; put it beside each"
            )
        common = {key: value for key, value in data.items() if key not in cls.SHARED}
        return {key: data[key] for key in data.keys() - common} | {
            "count": len(own),
            "each": [common | one for one in own],
        }

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.stop and self.stop.high <= self.start.low:
            raise ValueError("stop must come after start")
        if self.given("pause") and not self.talk:
            raise ValueError("pause is the time between turns; give talk, their length")
        if self.given("speed") and not self.path:
            raise ValueError("speed needs a path")
        if self.given("position") and self.given("distance", "azimuth", "elevation"):
            raise ValueError("give either position, or distance, azimuth and elevation")
        if any(count % 1 for count in (self.count.low, self.count.high, *self.count.values)) or not self.most:
            raise ValueError("count must be whole numbers, and not always 0")
        return self

    @property
    def most(self) -> int:
        return int(self.count.high)

    @property
    def members(self) -> list["SourceSpec"]:
        return self.each or [self] * self.most

    def has(self, *keys: str) -> bool:
        return any(one.given(*keys) for one in self.members)

    @property
    def is_anywhere(self) -> bool:
        return self.position is None and bool(self.given("position"))

    @property
    def is_drawn(self) -> bool:
        if self.waypoints:
            return False
        if self.given("position"):
            return self.position is None or self.position.is_drawn
        return self.distance.is_drawn or self.azimuth.is_drawn or self.elevation.is_drawn


class Simulation(Section):
    duration: Annotated[float, between(0.001, MAX_SECONDS, "seconds")] | None = None
    highpass: Annotated[float, between(0, 1000, "hertz")] | None = None
    fractional_delay: Annotated[DelayName, AnyCase] = "sinc"
    image_budget: Annotated[float, between(100, 2e9)] = 3e6


class Scene(Section):
    sample_rate: Annotated[int, between(4000, 384_000, "hertz")] = 16000
    records: Annotated[int, between(1, 10**10)] = 1000
    seed: Annotated[int, between(0, 2**63)] | None = None
    room: list[RoomSpec] = Field(min_length=1)
    array: ArraySpec
    sources: SourceSpec = default({})
    interferers: SourceSpec | None = None
    motion: Motion = default({})
    simulation: Simulation = default({})

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and not isinstance(data.get("room"), list | None):
            return data | {"room": [data["room"]]}
        return data

    @model_validator(mode="after")
    def _check(self) -> Self:
        emitters = self.emitters.values()
        members = [one for spec in emitters for one in spec.members]
        if any(room.floor for room in self.room) and any(spec.directivity != 1 for spec in emitters):
            raise ValueError("a source's directivity needs a box room; remove it, or give the room a size")
        if not all(room.size or room.floor for room in self.room) and any(s.is_anywhere for s in members):
            raise ValueError("position: random needs a room with a size")
        if self.given("motion") and not self.moves:
            raise ValueError("motion is given, but nothing moves; give a source or the array a path")
        if len(self.motion.times) > MAX_POINTS:
            raise ValueError(f"motion has over {MAX_POINTS:,} steps; shorten its duration or lengthen its step")
        return self

    @property
    def moves(self) -> bool:
        return bool(self.array.given("path", "turn")) or any(spec.has("path") for spec in self.emitters.values())

    def with_array_drawn(self, seed: int) -> "Scene":
        """This scene, with one array in place of a family of them."""
        if not self.array.random:
            return self
        mics = self.array.random.draw(np.random.default_rng(seed)).tolist()
        return self.model_copy(update={"array": self.array.model_copy(update={"random": None, "mics": mics})})

    def with_one_source(self) -> "Scene":
        return self.model_copy(
            update={
                "sources": self.sources.model_copy(
                    update={"count": Quantity(values=(1,)), "each": self.sources.each[:1]}
                )
            }
        )

    @property
    def emitters(self) -> dict[str, SourceSpec]:
        return {"source": self.sources} | ({"interferer": self.interferers} if self.interferers else {})


LoadedScene = tuple[Scene, dict[str, Any], list[Path]]
"""A scene, the data that it was made from, and the files that were read."""


def load_scene(source: Location | dict[str, Any]) -> LoadedScene:
    """A geometry file is found beside the scene file."""
    if isinstance(source, dict):
        name, data, files = "the scene", source, []
    else:
        name, files = "standard input" if source == "-" else str(source), [Path(source)]
        data = parse_yaml(sys.stdin.read(MAX_BYTES) if source == "-" else read_text(files[0]), name)
        array = data.get("array") if isinstance(data, dict) else None
        if isinstance(array, dict) and isinstance(array.get("file"), str):
            array["file"] = str(files[0].parent / Path(array["file"]).expanduser())
    scene = validate(Scene, data, name)
    return scene, data, [*files, scene.array.file] if scene.array.file else files
