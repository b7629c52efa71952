"""Cutting clips and recordings into the windows that get an estimate each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from bltools.storage.hdf5 import BATCH_BYTES
from bltools.storage.recordings import Recording

BATCH_VALUES = BATCH_BYTES // 4
PIECE_SECONDS = 4
"""A longer window is taken in pieces of about this length."""


@dataclass(frozen=True)
class Windows:
    """Audio (windows, mics, samples), and the sample at the middle of each."""

    audio: np.ndarray
    middles: np.ndarray


def slide(recording: Recording, channels: list[int], size: int, hop: int) -> Iterator[Windows]:
    """Every whole window, or the whole recording if that is shorter. A live one gives each as soon as it ends."""
    batch = 1 if recording.is_live else max(1, BATCH_VALUES // (len(channels) * max(size, hop)))
    sizes = chain([size + (batch - 1) * hop], repeat(batch * hop))
    held, position, start = np.zeros((len(channels), 0), np.float32), 0, 0
    for block in recording.blocks(sizes):
        held = np.concatenate([held, block[channels]], axis=1)
        if held.shape[1] >= start - position + size:
            audio = np.lib.stride_tricks.sliding_window_view(held[:, start - position :], size, axis=1)[:, ::hop]
            yield Windows(
                np.ascontiguousarray(audio.swapaxes(0, 1)), start + np.arange(audio.shape[1]) * hop + size / 2
            )
            start += audio.shape[1] * hop
        done = min(start - position, held.shape[1])
        held, position = held[:, done:], position + done
    if start == 0 and held.size:
        yield Windows(held[None], np.array([held.shape[1] / 2]))


def pieces(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The blocks, but with a last one of under half the `size` joined to the one before."""
    held = None
    for block in blocks:
        if held is not None and 2 * block.shape[1] < size:
            block = np.concatenate([held, block], axis=1)
        elif held is not None:
            yield held
        held = block
    if held is not None:
        yield held
