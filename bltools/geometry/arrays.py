"""Microphone arrays: positions around their centroid, and the channels that carry them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bltools.errors import InputError, within
from bltools.geometry.directions import to_vectors

MAX_MICS = 256
MAX_APERTURE = 12.0


@dataclass(frozen=True)
class Array:
    """`mics` is (mics, 3) in metres. A device that records `device_channels` has them on `channels`."""

    mics: np.ndarray
    device_channels: int | None = None
    channels: Sequence[int] = ()

    def channel_map(self, available: int, asked: Sequence[int] | None, recording: str) -> list[int]:
        """The channel of a recording that each microphone is on."""
        count = len(self.mics)
        if asked is not None:
            if len(asked) != count or len(set(asked)) != count:
                raise InputError(f"--channels must name {count} different channels, one for each microphone")
            for channel in asked:
                within(f"{recording}: a channel in --channels", channel, 0, available - 1)
            return list(asked)
        if available == self.device_channels:
            return list(self.channels)
        if available == count:
            return list(range(count))
        example = ",".join(map(str, range(count)))
        remedy = f"say which to use, as in --channels {example}" if available > count else "check --array"
        raise InputError(f"{recording} has {available} channels, but the array has {count} microphones; {remedy}")


def centred(positions: ArrayLike, rows: Sequence[int] | None = None) -> np.ndarray:
    """Checked positions (mics, 2 or 3) as (mics, 3) around their centroid. `rows` numbers them in errors."""
    mics = np.asarray(positions, dtype=float)
    if mics.ndim != 2 or mics.shape[1] not in (2, 3) or not np.isfinite(mics).all():
        raise InputError("each microphone needs finite x, y and z, in metres")
    within("the number of microphones", len(mics), 1, MAX_MICS)
    mics = np.pad(mics, ((0, 0), (0, 3 - mics.shape[1])))
    apart = spacings(mics)
    for first, second in np.argwhere(np.triu(apart < 1e-5, 1)):
        a, b = (rows[first], rows[second]) if rows else (first + 1, second + 1)
        raise InputError(f"rows {a} and {b} put two microphones at {mics[first].tolist()}; remove one of them")
    if apart.max() > MAX_APERTURE:
        raise InputError(
            f"the array is {apart.max():g} m across, and the limit is {MAX_APERTURE:g} m; "
            "is the unit millimetres? Give metres"
        )
    return (mics - mics.mean(axis=0)).round(12) + 0.0


def spacings(mics: np.ndarray) -> np.ndarray:
    """The distance between each two microphones."""
    return np.linalg.norm(mics[:, None] - mics, axis=-1)


def circle(count: int, radius: float, center: bool = False, start: float = 0, clockwise: bool = False) -> np.ndarray:
    ring = radius * to_vectors(start + np.arange(count) * (-360 if clockwise else 360) / count)
    return np.concatenate([np.zeros((int(center), 3)), ring])


def line(count: int, spacing: float) -> np.ndarray:
    return np.outer(np.arange(count) * spacing, [1, 0, 0])


def drawn(generator: np.random.Generator, shape: str, count: int, aperture: float) -> np.ndarray:
    """A `line`, `ring`, irregular `flat` or `solid` array, `aperture` metres across. Two microphones are a line."""
    if shape == "line" or count == 2:
        gaps = np.ones(count) if generator.random() < 0.7 else generator.uniform(0.3, 1.7, count)
        mics = np.outer(np.cumsum(gaps), to_vectors(generator.uniform(0, 360)))
    elif shape == "ring":
        has_centre = count > 3 and generator.random() < 0.4
        mics = circle(count - has_centre, 1, has_centre, generator.uniform(0, 360))
    else:
        # Of a few scatterings, the one that keeps its microphones farthest apart, as a designer would.
        stretch = [1, generator.uniform(0.4, 1), generator.uniform(0.4, 1) * (shape == "solid")]
        tries = generator.uniform(-1, 1, (8, count, 3)) * stretch
        mics = max(tries, key=lambda points: np.sort(spacings(points), axis=None)[count])
    return centred(mics * aperture / spacings(mics).max())


def describe(mics: np.ndarray) -> str:
    return f"{len(mics)} microphones, {100 * spacings(mics).max():.3g} cm across"
