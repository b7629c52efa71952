"""Clips for a training loop of the user's own."""

from typing import Any

import numpy as np
import torch

from bltools.chance import SPLITS, settle_seed
from bltools.errors import InputError, choice
from bltools.signals.noise import SnrSpec
from bltools.signals.sources import Names, Signals
from bltools.stages.augment import augment
from bltools.stages.mix import mix
from bltools.stages.rir import prepare, simulate
from bltools.stages.supplies import is_scene
from bltools.storage.columns import take
from bltools.storage.files import Location, Records
from bltools.storage.hdf5 import Bulk
from bltools.storage.loading import load_records
from bltools.storage.mapped import Mapped


class Dataset(torch.utils.data.Dataset):
    """A torch Dataset over clips, or over a scene whose `records` are simulated with `signals` as they are asked for.

    An item is a dict of `audio` (mics, samples) and the record's labels. It depends only on the seed and the record,
    so any number of loader workers gives the same, and so do `rir`, `mix` and `augment` with that seed.
    """

    def __init__(
        self,
        source: Location | Records | dict[str, Any],
        *,
        signals: Names = (),
        duration: float | None = None,
        records: int | None = None,
        snr: SnrSpec | None = None,
        noise: Location = "white",
        split: str | None = None,
        seed: int | None = None,
    ) -> None:
        self.snr, self.noise, self.duration = snr, noise, duration
        self._stored: Mapped | None = None
        if is_scene(source):
            assert not isinstance(source, Records)
            self._simulator, self._header, self._draws = prepare(source, records, (1, 1), seed)
            self._signals, self.seed, splits = Signals(signals), self._draws.seed, self._draws.splits()
        elif signals or duration or records:
            raise InputError("signals, duration and records are for a scene; clips already have them")
        else:
            assert not isinstance(source, dict)
            clips = load_records(source, "clips")
            self._stored, self._header, self._labels = Mapped(clips.bulk), clips.header, clips.labels
            self.seed, splits = settle_seed(seed), clips.splits
        self._rows = np.flatnonzero(splits == choice("split", split, SPLITS)) if split else np.arange(len(splits))
        self.mics, self.sample_rate = self._header.mics, self._header.sample_rate

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        rows = self._rows[[index]]
        if self._stored:
            audio = self._stored[rows[0]][None]
            clips = Records(self._header, take(self._labels, rows), Bulk(audio.shape, lambda: iter([audio])))
        else:
            responses = simulate(self._simulator, self._header, self._draws[rows])
            clips = mix(responses, signals=self._signals, duration=self.duration, seed=self.seed, threads=1)
        if self.snr is not None:
            clips = augment(clips, snr=self.snr, noise=self.noise, seed=self.seed, threads=1)
        copy = int(rows[0] % len(clips))  # a list of levels is taken in turn
        labels = {name: _collatable(column[copy]) for name, column in clips.labels.items()}
        return {"audio": torch.from_numpy(clips.array()[copy]), **labels}


def _collatable(value: np.ndarray) -> Any:
    if value.dtype.kind == "U":
        return value.tolist()
    return torch.from_numpy(np.array(value).astype(np.float32 if value.dtype.kind == "f" else np.int64))
