"""The image-source method: a source's mirror images in the walls, each a delayed and weakened impulse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from bltools.acoustics import kernels, pyroom
from bltools.acoustics.delays import DelayFilter, delay_filter
from bltools.acoustics.room import Placement, Room, Sampling

Axis = tuple[np.ndarray, np.ndarray, np.ndarray]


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


class LatticeSum(Protocol):
    def __call__(self, axes: tuple[Axis, ...], listening: Listening, out: np.ndarray) -> None:
        """Fill `out` (mics, bands, samples) with the images that are the combinations of three axes."""


def sum_lattice(axes: tuple[Axis, ...], listening: Listening, out: np.ndarray) -> None:
    receivers = listening.mics, listening.mic_patterns, listening.source_pattern
    filters = listening.delay.table, listening.delay.decimator
    kernels.sum_lattice(axes, listening.reach, *receivers, listening.limit, *filters, out)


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
    grid = kernels.empty_grid(out, delay.decimator)
    for m, seen in enumerate(visible):
        mic, chosen = slice(m, m + 1), np.ascontiguousarray(images[:, seen].reshape(len(images), -1))
        patterns = listening.mic_patterns[mic], listening.source_pattern
        kernels.add_images(
            chosen, chosen.shape[1], listening.mics[mic], *patterns, listening.limit, delay.table, grid[mic]
        )
    kernels.decimate(grid, delay.decimator, out)
