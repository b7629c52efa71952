"""The image-source method: a source's mirror images in the walls, each a delayed and weakened impulse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bltools.acoustics import kernels, pyroom
from bltools.acoustics.delays import MARGIN, DelayFilter, delay_filter
from bltools.acoustics.room import Placement, Room, Sampling

Axis = tuple[np.ndarray, np.ndarray, np.ndarray]
MIC_GROUP = 4
"""Microphones that share one walk through the images: few enough for their grids to stay in the cache."""


@dataclass(frozen=True)
class Listening:
    """A placement around the array's centre, in points of the delay grid, for paths shorter than `limit`.

    The source's pattern and the microphones' have their axes in the order of `mics`.
    """

    mics: np.ndarray
    mic_patterns: np.ndarray
    source_pattern: np.ndarray
    limit: float
    delay: DelayFilter

    @cached_property
    def reach(self) -> float:
        return self.limit + float(np.sqrt((self.mics**2).sum(axis=1).max()))

    def grid(self, mics: int, bands: int, samples: int) -> np.ndarray:
        return np.zeros((mics, bands, self.delay.oversampling * samples + 2 * MARGIN), np.float32)

    def sample(self, grid: np.ndarray, out: np.ndarray) -> None:
        """Take a grid to the sample rate."""
        if self.delay.oversampling == 1:
            out[:] = grid[..., MARGIN : MARGIN + out.shape[-1]]
            return
        kernels.decimate(
            grid.reshape(-1, grid.shape[2]), self.delay.decimator, out.reshape(-1, out.shape[2], copy=False)
        )


class LatticeSum(Protocol):
    def __call__(self, axes: tuple[Axis, ...], listening: Listening, out: np.ndarray) -> None:
        """Fill `out` (mics, bands, samples) with the images that are the combinations of three axes."""


def sum_lattice(axes: tuple[Axis, ...], listening: Listening, out: np.ndarray) -> None:
    reach, limit, table = listening.reach, listening.limit, listening.delay.table
    for first in range(0, len(out), MIC_GROUP):
        group = slice(first, first + MIC_GROUP)
        mics, patterns, grid = (listening.mics[group], listening.mic_patterns[group], listening.grid(*out[group].shape))
        kernels.add_lattice(axes, reach, mics, patterns, listening.source_pattern, limit, table, grid)
        listening.sample(grid, out[group])


def plan_order(room: Room) -> int:
    """The most reflections from the walls of a floor plan that are traced: the work grows as a power of it."""
    assert room.corners is not None
    return max(2, int(np.log(4e5) / np.log(max(len(room.corners) - 1, 3))))


def sum_images(
    room: Room, placement: Placement, sampling: Sampling, samples: int, out: np.ndarray, lattice: LatticeSum
) -> None:
    """Fill `out` (mics, bands, samples or more) with the images that arrive within `samples`."""
    delay = delay_filter(sampling.fractional_delay)
    scale = delay.oversampling * sampling.sample_rate / room.sound_speed
    # The kernel is fastest when its last axis has the most images.
    order = np.argsort(-room.size, kind="stable") if room.corners is None else np.arange(3)
    parts = np.concatenate([[0], order + 1])
    centre = placement.mics.mean(axis=0)
    listening = Listening(
        np.ascontiguousarray((placement.mics - centre)[:, order] * scale, np.float32),
        np.ascontiguousarray(placement.mic_patterns[:, parts], np.float32),
        placement.source_pattern[parts].astype(np.float32),
        float(delay.oversampling * samples),
        delay,
    )
    source, reflection, reach = placement.source * scale, room.reflection, listening.reach

    def axis(k: int) -> Axis:
        if room.is_free_field:
            return (
                np.array([source[k] - centre[k] * scale], np.float32),
                np.ones((1, 1), np.float32),
                np.ones(1, np.float32),
            )
        return kernels.mirror_axis(room.size[k] * scale, source[k], centre[k] * scale, reflection[k], reach)

    heights, gains, signs = axis(order[2])
    last = heights, gains * np.float32(scale / (4 * np.pi)), signs
    if room.corners is None or room.is_free_field:
        lattice((axis(order[0]), axis(order[1]), last), listening, out)
        return

    # A prism's images are those of its floor plan, each mirrored up and down.
    positions, orders, visible = pyroom.plan_images(room.corners, placement.source, placement.mics, plan_order(room))
    images = np.zeros((6 + out.shape[1], len(orders), len(heights)), np.float32)
    images[:2], images[2] = ((positions - centre[:2]) * scale).T[..., None], heights
    images[6:] = (reflection[0, 0, :, None] ** orders)[..., None] * last[1][:, None]
    grid = listening.grid(*out.shape)
    for m, seen in enumerate(visible):
        mic, chosen = slice(m, m + 1), np.ascontiguousarray(images[:, seen].reshape(len(images), -1))
        patterns = listening.mic_patterns[mic], listening.source_pattern
        kernels.add_images(
            chosen, chosen.shape[1], listening.mics[mic], *patterns, listening.limit, delay.table, grid[mic]
        )
    listening.sample(grid, out)
