"""The building blocks of scene files: strict sections, and quantities that may be drawn."""

from typing import Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from bltools.errors import InputError, unknown


class Section(BaseModel):
    """A mapping in which an unknown key is an error, and an empty one is left out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        data = cls.expand(data)
        if not isinstance(data, dict):
            raise ValueError(f"expected keys such as {', '.join(list(cls.model_fields)[:4])}, but got {brief(data)}")
        for key in data.keys() - cls.model_fields.keys():
            raise unknown("key", str(key), list(cls.model_fields))
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def expand(cls, data: Any) -> Any:
        """The mapping that a short form stands for."""
        return data

    def given(self, *keys: str) -> list[str]:
        return [key for key in keys if key in self.model_fields_set]


SectionType = TypeVar("SectionType", bound=Section)


def validate(section: type[SectionType], data: Any, name: str) -> SectionType:
    try:
        return section.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        # Short forms expand to one-item lists, which the user never wrote.
        where = ".".join(str(p + 1) if isinstance(p, int) else p for p in error["loc"] if p not in (0, "axes"))
        where = where.removesuffix(".values")
        if error["type"] == "missing":
            raise InputError(f"{name}: {where} is missing") from None
        if error["type"] == "value_error":
            problem = str(error["ctx"]["error"])
        else:
            rule = error["msg"].replace("Input should", "must").split(", unable")[0]
            problem = f"{rule}, not {brief(error['input'])}"
        raise InputError(f"{name}: {where}: {problem}" if where else f"{name}: {problem}") from None


def brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) < 60 else text[:56] + " ..."


class Quantity(Section):
    """A number, a range that is drawn from for each record, or values that are taken in turn."""

    min: float | None = None
    max: float | None = None
    values: tuple[float, ...] = ()

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, list | tuple):
            raise ValueError(f"{brief(data)} could be a range or a list; write {{min, max}} or {{values: [...]}}")
        return data if isinstance(data, dict) else {"values": [data]}

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if (self.min is None, self.max is None) != (bool(self.values),) * 2:
            raise ValueError("give both min and max, or a list of values")
        if self.low > self.high:
            raise ValueError(f"min, {self.low:g}, is above max, {self.high:g}")
        return self

    @property
    def low(self) -> float:
        return min(self.values) if self.min is None else self.min

    @property
    def high(self) -> float:
        return max(self.values) if self.max is None else self.max

    @property
    def is_drawn(self) -> bool:
        return not self.values and self.low < self.high

    @property
    def combinations(self) -> int:
        return len(self.values) or 1


class Vector(Section):
    """Three quantities, a range between two corners, or points that are taken in turn."""

    axes: tuple[Quantity, ...] = ()
    values: tuple[tuple[float, float, float], ...] = ()

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.keys() == {"min", "max"}:
            corners = ([data[end]] * 3 if not isinstance(data[end], list) else data[end] for end in ("min", "max"))
            data = [{"min": low, "max": high} for low, high in zip(*corners, strict=True)]
        if isinstance(data, list | tuple) and len(data) == 3:
            return {"axes": data}
        if isinstance(data, dict) and data.keys() == {"values"} and data["values"]:
            return data
        raise ValueError(f"expected [x, y, z], {{min, max}} or {{values: [...]}}, but got {brief(data)}")

    @property
    def lows(self) -> list[float]:
        return [axis.low for axis in self.axes] or [min(axis) for axis in zip(*self.values, strict=True)]

    @property
    def highs(self) -> list[float]:
        return [axis.high for axis in self.axes] or [max(axis) for axis in zip(*self.values, strict=True)]

    @property
    def is_drawn(self) -> bool:
        return any(axis.is_drawn for axis in self.axes)

    @property
    def combinations(self) -> int:
        return len(self.values) or self.axes[0].combinations * self.axes[1].combinations * self.axes[2].combinations


def between(low: float, high: float, unit: str = "") -> AfterValidator:
    """Bounds for a number, a Quantity or a Vector. A value outside them is likely in another unit."""

    def check(field: Any) -> Any:
        if isinstance(field, Vector):
            ends = field.lows + field.highs
        else:
            ends = [field.low, field.high] if isinstance(field, Quantity) else [field]
        for value in ends:
            if not low <= value <= high:
                question = f"; is it in another unit? Give {unit}" if unit else ""
                raise ValueError(f"{value:,.10g} is outside {low:,.10g} to {high:,.10g}{question}")
        return field

    return AfterValidator(check)


def default(value: Any) -> Any:
    """A default that is written as it would be in a file."""
    return Field(default=value, validate_default=True)
