"""The ways to describe an array: in a scene, in a geometry file, or by a preset's name."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bltools.acoustics.schema import Quantity, Section, between, default, validate
from bltools.errors import InputError, choice, unknown
from bltools.geometry import arrays
from bltools.geometry.arrays import MAX_MICS, Array
from bltools.geometry.presets import PRESETS
from bltools.storage.files import Location
from bltools.storage.geometries import read_acoular, read_odas
from bltools.storage.tables import read_positions
from bltools.storage.typed import parse_yaml, read_text

SHAPES = ("circle", "line", "preset", "mics", "file", "random")
Count = Annotated[int, between(1, MAX_MICS)]
Length = Annotated[float, between(1e-4, arrays.MAX_APERTURE / 2, "metres, not millimetres")]


class Circle(Section):
    count: Count
    radius: Length
    center: bool = False


class Line(Section):
    count: Count
    spacing: Length


class Family(Section):
    """Arrays to draw from. Count and aperture are drawn evenly on a log scale."""

    count: Annotated[Quantity, between(2, MAX_MICS)] = default({"min": 2, "max": 16})
    aperture: Annotated[Quantity, between(0.005, arrays.MAX_APERTURE, "metres")] = default({"min": 0.03, "max": 0.5})
    shapes: list[Literal["line", "ring", "flat", "solid"]] = Field(["line", "ring", "flat", "solid"], min_length=1)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        count, aperture = (
            generator.choice(q.values) if q.values else np.exp(generator.uniform(*np.log([q.low, q.high])))
            for q in (self.count, self.aperture)
        )
        return arrays.drawn(generator, generator.choice(self.shapes), round(count), aperture)


class Shape(Section):
    circle: Circle | None = None
    line: Line | None = None
    preset: str | None = None
    mics: list[list[float]] | None = None
    file: Path | None = None
    random: Family | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len(self.given(*SHAPES)) != 1:
            raise ValueError(f"give exactly one of {', '.join(SHAPES)}")
        if not self.random:
            self.geometry  # noqa: B018 - its errors belong to this section
        return self

    @cached_property
    def geometry(self) -> Array:
        if self.random:
            raise InputError("a random array has no positions until a scene is simulated; describe the real one")
        if self.preset:
            return PRESETS[choice("preset", self.preset, PRESETS)]
        if self.file:
            return read_array(self.file)
        if self.circle:
            return Array(arrays.centred(arrays.circle(self.circle.count, self.circle.radius, self.circle.center)))
        if self.line:
            return Array(arrays.centred(arrays.line(self.line.count, self.line.spacing)))
        if not self.mics or len({len(mic) for mic in self.mics}) != 1:
            raise ValueError("mics needs [x, y, z] for each microphone")
        return Array(arrays.centred(self.mics))


def read_array(path: Path) -> Array:
    """A CSV table, acoular's XML, an ODAS configuration, or YAML: a list of positions, a shape, or a scene."""
    if reader := {".xml": read_acoular, ".cfg": read_odas}.get(path.suffix.lower()):
        return reader(path)
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        data = parse_yaml(read_text(path), str(path))
        if isinstance(data, dict) and isinstance(data.get("array"), dict):
            data = {key: value for key, value in data["array"].items() if key in SHAPES}
        if isinstance(data, dict) and "file" in data:
            raise InputError(f"{path} only points to {data['file']}; name that file instead")
        return validate(Shape, {"mics": data} if isinstance(data, list) else data, str(path)).geometry
    if path.suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".dat"):
        raise InputError(
            f"{path}: a geometry is a .csv table with the columns x, y and z, or a .yaml, .xml or .cfg file"
        )
    positions, lines = read_positions(path)
    try:
        return Array(arrays.centred(positions, lines))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_array(source: Location | np.ndarray) -> Array:
    """From a preset's name, a geometry file, or positions (mics, 3) in metres."""
    if isinstance(source, np.ndarray):
        return Array(arrays.centred(source))
    if str(source).lower() in PRESETS:
        return PRESETS[str(source).lower()]
    if not Path(source).suffix and not Path(source).exists():
        raise unknown("array", str(source), PRESETS)
    return read_array(Path(source))
