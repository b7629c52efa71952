"""The image-source method: a source's mirror images in the walls, each a delayed and weakened impulse."""

from collections.abc import Callable

import numpy as np

from bltools.acoustics import kernels, pyroom
from bltools.acoustics.delays import delay_filter
from bltools.acoustics.room import Placement, Room, Sampling

LatticeSum = Callable[[kernels.Lattice, kernels.Listening, np.ndarray, np.ndarray, np.ndarray], None]
"""`kernels.sum_lattice`, or its twin for a GPU."""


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
    points = placement.source, placement.source_pattern, placement.mics, placement.mic_patterns
    is_box, limit = room.corners is None or room.is_free_field, float(delay.oversampling * samples)
    axes, listening, reach = kernels.lay_out(room.size, room.reflection, *points, scale, limit, is_box)
    if is_box:
        sure = min(reach, reach - limit + room.rt60 * delay.oversampling * sampling.sample_rate)
        lattice((axes, reach, sure, sampling.faintest), listening, delay.table, delay.decimator, out)
        return

    # A prism's images are those of its floor plan, each mirrored up and down.
    assert room.corners is not None
    (heights, gains, _, _), (mics, patterns, *emitted) = axes[2], listening
    positions, orders, visible = pyroom.plan_images(room.corners, placement.source, placement.mics, plan_order(room))
    images = np.zeros((6, len(orders), len(heights)), np.float32)
    images[:2], images[2] = ((positions - placement.mics.mean(axis=0)[:2]) * scale).T[..., None], heights
    walls = (np.resize(room.reflection[0, 0], gains.shape[1]) ** orders[:, None, None] * gains).astype(np.float32)
    grid = kernels.empty_grid(out, delay.decimator)
    for m, seen in enumerate(visible):
        mic, chosen = slice(m, m + 1), np.ascontiguousarray(images[:, seen].reshape(6, -1))
        heard = mics[mic], patterns[mic], *emitted
        kernels.add_images(
            chosen, walls[seen].reshape(-1, gains.shape[1]), chosen.shape[1], heard, delay.table, grid[mic]
        )
    kernels.decimate(grid, delay.decimator, out)
