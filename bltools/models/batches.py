"""Training batches: windows cut from clips, with fresh noise. A batch depends only on the seed and its number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bltools.chance import Draws, digest
from bltools.errors import InputError
from bltools.localize.truth import window_labels
from bltools.scoring.matching import vectors
from bltools.signals import sensors
from bltools.signals.activity import frame_energy
from bltools.signals.ambience import Ambience
from bltools.signals.noise import Snr, add_noise
from bltools.storage.columns import Columns
from bltools.storage.files import Header, check_finite

DEFAULT_SNR = Snr((5.0, np.inf), is_range=True)
LOUD_ENOUGH = 0.05
"""A window is cut where a clip has at least this share of its highest power."""


@dataclass(frozen=True)
class Batch:
    """Windows (windows, mics, samples) from one array, and unit vectors (windows, sources, 3): NaN for no source."""

    audio: np.ndarray
    directions: np.ndarray
    mics: np.ndarray
    sample_rate: int
    key: int = 0  # seeds whatever else the loss leaves to chance


@dataclass(frozen=True)
class Regimen:
    """How an architecture is trained. Each step takes one of `shapes`: so many windows of so many samples."""

    shapes: tuple[tuple[int, int], ...]
    steps: int
    learning_rate: float = 0.01
    final_rate: float | None = None  # for a paper's plain Adam, which decays exponentially to this
    sourceless: float = 0.0  # the share of windows that hold noise alone
    keeps_pauses: bool = False  # windows are cut anywhere, and not only where a clip is loud


@dataclass(frozen=True)
class Clips:
    """Clips of one array, each (mics, samples), and their labels."""

    audio: Sequence[np.ndarray]
    labels: Columns
    mics: np.ndarray
    sample_rate: int
    name: str


class Supply(Protocol):
    header: Header
    sources: int  # the most in a record
    draws_arrays: bool
    longest: int | None  # the samples in a clip, unless they can be of any length

    @property
    def steepest(self) -> float:
        """The degrees from the horizon of the source that is farthest from it."""

    def clips(self, split: str, index: int, count: int, samples: int) -> Clips:
        """For batch `index`: about `count` clips of the split, or fewer that are long enough to share."""


@dataclass(frozen=True)
class Corruption:
    """Without `snr`, clean clips get DEFAULT_SNR and noisy ones nothing. Each batch has one kind of noise."""

    snr: Snr | None
    ambiences: Sequence[Ambience]
    gain_error: float = 0
    phase_error: float = 0


@dataclass(frozen=True)
class Batches:
    """An endless map-style dataset, which can go to loader processes."""

    supply: Supply
    regimen: Regimen
    corruption: Corruption
    seed: int
    split: str = "train"
    rank: int = 0  # each process of a team has batches of its own, of the same shapes

    def __getitem__(self, index: int) -> Batch:
        """A network that cannot say that there is no source gets no window without one."""
        for attempt in range(20):
            batch = self._draw(index + ((32 * self.rank + attempt) << 32) * len(self.regimen.shapes))
            kept = ~np.isnan(batch.directions).all(axis=(1, 2))
            if self.regimen.sourceless or kept.all():
                return batch
            if kept.any():
                return replace(batch, audio=batch.audio[kept], directions=batch.directions[kept])
        raise InputError(f"no source sounds in the {self.split} clips; check the scene's count, start and stop")

    def _draw(self, index: int) -> Batch:
        count, samples = self.regimen.shapes[index % len(self.regimen.shapes)]
        clips = self.supply.clips(self.split, index, count, samples)
        draws = Draws(digest(self.seed, self.split, index), np.arange(count))
        generator, rows = draws.generator(0, "batch"), np.arange(count) % len(clips.audio)
        rate, spare = clips.sample_rate, clips.audio[0].shape[1] - samples
        starts = generator.integers(spare + 1, size=count)
        for row, clip in enumerate(() if self.regimen.keeps_pauses or 4 * spare < samples else clips.audio[:count]):
            own = starts[row :: len(clips.audio)]
            own[:] = _loud_starts(clip, samples, len(own), generator)
        audio = np.stack(
            [clips.audio[row][:, start : start + samples] for row, start in zip(rows.tolist(), starts, strict=True)]
        )
        labels = window_labels(clips.labels, rows, starts / rate, samples / rate)
        check_finite(audio, clips.name, labels["id"])
        # Pressure has no preferred sign.
        audio *= generator.choice(np.array([-1, 1], np.float32), (count, 1, 1))

        corruption, present = self.corruption, labels["snr"]
        ambience = corruption.ambiences[int(generator.integers(len(corruption.ambiences)))]
        make_noise, _ = ambience.plan(clips.mics, clips.sample_rate, samples, draws, np.full(count, self.split))
        snr = (corruption.snr or DEFAULT_SNR).draw(draws.uniform("snr"))
        snr = np.where(np.isinf(present) | bool(corruption.snr), snr, np.inf)
        directions = vectors(labels)
        sourceless = (draws.uniform("sourceless") < self.regimen.sourceless) | np.isnan(directions).all(axis=(1, 2))
        if (snr < present).any() or sourceless.any():
            noise = np.stack([make_noise(row) for row in range(count)])
            audio = add_noise(audio, noise, snr, present)
            audio[sourceless], directions[sourceless] = noise[sourceless], np.nan
        if corruption.gain_error or corruption.phase_error:
            # Some arrays are well matched and some are not.
            errors = generator.standard_normal((count, 2, len(clips.mics))) * generator.random((count, 1, 1))
            for window, (gain, phase) in zip(audio, errors, strict=True):
                window[:] = sensors.mismatch(window, corruption.gain_error * gain, corruption.phase_error * phase)
        return Batch(audio, directions, clips.mics, clips.sample_rate, draws.seed)


def _loud_starts(clip: np.ndarray, samples: int, count: int, generator: np.random.Generator) -> np.ndarray:
    spare, hop = clip.shape[1] - samples, max(1, samples // 8)
    power = np.convolve(frame_energy(clip[:1], hop), np.ones(8), "valid")
    loud = np.flatnonzero(~(power < LOUD_ENOUGH * power.max()))
    return np.minimum(generator.choice(loud, count) * hop + generator.integers(hop, size=count), spare)
