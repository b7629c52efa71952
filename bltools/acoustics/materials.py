"""Absorption by walls and by air, in octave bands."""

from functools import cache
from typing import Any

import numpy as np

from bltools.acoustics import pyroom
from bltools.errors import choice, within

BANDS = 125 * 2.0 ** np.arange(8)
REFERENCE_BAND = 3
"""1 kHz, the band that stands for a room in its labels."""

WALLS = (("west", "east"), ("south", "north"), ("floor", "ceiling"))
"""For each axis, the wall at 0 and the one opposite."""


def wall_absorption(spec: Any) -> np.ndarray:
    """(3, 2, bands) from one material, or from a mapping of walls to materials. One band stands for all."""
    names = [name for pair in WALLS for name in pair]
    if not isinstance(spec, dict) or all(str(key)[:1].isdigit() for key in spec):
        spec = dict.fromkeys(names, spec)
    given = {choice("wall", str(key), [*names, "walls"]): _material(value) for key, value in spec.items()}
    if "walls" in given:
        given = dict.fromkeys(names[:4], given["walls"]) | given
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"no absorption for {', '.join(missing)}; name each wall, or use walls, floor and ceiling")
    table = np.array([given[name] for name in names]).reshape(3, 2, -1)
    return table[..., :1] if (table == table[..., :1]).all() else table


def is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _material(spec: Any) -> np.ndarray:
    """A number, a name, a list from 125 Hz up, or a mapping from hertz. The outermost bands are carried on."""
    if is_number(spec):
        spec = {1000: spec}
    elif isinstance(spec, str):
        spec = pyroom.material(spec)
    elif isinstance(spec, list | tuple):
        if len(spec) not in (7, 8):
            raise ValueError(
                f"a list has 7 or 8 octave bands from 125 Hz, not {len(spec)} values; for other bands write "
                "{125: 0.1, 250: 0.2, ...}, and for walls {walls: 0.1, floor: 0.3, ceiling: 0.5}"
            )
        spec = dict(zip(BANDS, spec, strict=False))
    if not isinstance(spec, dict) or not spec or not all(map(is_number, [*spec, *spec.values()])):
        raise ValueError(f"expected a number, a material's name or a number for each band, but got {spec!r}")
    hertz, values = np.array(sorted((float(key), float(value)) for key, value in spec.items())).T
    for frequency, value in zip(hertz, values, strict=True):
        within("a band's frequency", frequency, 20, 24000, " Hz")
        within("absorption", value, 0, 1, ", as a share of the energy")
    return np.interp(np.log(BANDS), np.log(hertz), values)


def sound_speed(celsius: float) -> float:
    """343 m/s at 20 °C, and as the square root of the absolute temperature."""
    return 343.0 * ((273.15 + celsius) / 293.15) ** 0.5


def air_absorption(celsius: float, humidity: float) -> np.ndarray:
    """For each band, m in exp(-m · metres), the energy that air leaves. ISO 9613-1, at sea level."""
    kelvin = 273.15 + celsius
    warmth = kelvin / 293.15
    vapour = humidity * 10 ** (-6.8346 * (273.16 / kelvin) ** 1.261 + 4.6151)
    oxygen = 24 + 4.04e4 * vapour * (0.02 + vapour) / (0.391 + vapour)
    nitrogen = warmth**-0.5 * (9 + 280 * vapour * np.exp(-4.17 * (warmth ** (-1 / 3) - 1)))
    relaxation = 0.01275 * np.exp(-2239.1 / kelvin) / (oxygen + BANDS**2 / oxygen)
    relaxation += 0.1068 * np.exp(-3352 / kelvin) / (nitrogen + BANDS**2 / nitrogen)
    return 2 * BANDS**2 * (1.84e-11 * warmth**0.5 + warmth**-2.5 * relaxation)


@cache
def bands_below(sample_rate: int) -> int:
    """How many of BANDS reach below half the sample rate."""
    return int((sample_rate > BANDS).sum())
