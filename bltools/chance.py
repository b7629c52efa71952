"""Random draws that depend only on a seed, a purpose and a record's id.

Each draw is a hash, not the next value of a sequence, so batches, threads and shards cannot change it.
"""

import hashlib
import secrets
from dataclasses import dataclass

import numpy as np

from bltools.errors import within

SPLITS = ("train", "validation", "test")


def settle_seed(*seeds: int | None) -> int:
    """The first of these that is given, or a fresh one."""
    seed = next((seed for seed in seeds if seed is not None), None)
    if seed is None:
        return secrets.randbits(48)
    within("the seed", seed, 0, 2**63)
    return seed


def digest(*parts: object) -> int:
    """A 64-bit hash of plain values that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


@dataclass(frozen=True)
class Draws:
    """Random numbers for some records, one for each."""

    seed: int
    ids: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Draws":
        return Draws(self.seed, self.ids[rows])

    def branch(self, *purpose: object) -> "Draws":
        return Draws(digest(self.seed, *purpose), self.ids)

    def bits(self, *purpose: object) -> np.ndarray:
        """SplitMix64, at the position of each id in the sequence that the seed and purpose start."""
        x = self.ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(digest(self.seed, *purpose))
        x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
        return x ^ (x >> 31)

    def uniform(self, *purpose: object) -> np.ndarray:
        return (self.bits(*purpose) >> 11) / 2.0**53

    def several(self, count: int) -> "Draws":
        """Draws that give (records, count) numbers."""
        return Draws(self.seed, self.ids[:, None] * count + np.arange(count))

    def normal(self, *purpose: object) -> np.ndarray:
        radius = np.sqrt(-2 * np.log1p(-self.uniform(*purpose, "radius")))
        return radius * np.cos(2 * np.pi * self.uniform(*purpose, "angle"))

    def generator(self, row: int, *purpose: object) -> np.random.Generator:
        """A generator of one record's own, for when it needs many numbers."""
        return np.random.Generator(np.random.SFC64(digest(self.seed, int(self.ids[row]), *purpose)))

    def splits(self) -> np.ndarray:
        """Split names: each run of ten ids holds eight, one and one of them, in an order of its own."""
        tens = Draws(self.seed, self.ids // 10)
        validation = tens.bits("validation") % 10
        test = (validation + 1 + tens.bits("test") % 9) % 10
        digit = self.ids % 10
        return np.array(SPLITS)[(digit == validation) + 2 * (digit == test)]
