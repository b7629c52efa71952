"""What a source emits: audio files, or a sound that needs no data."""

import logging
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bltools.chance import Draws
from bltools.errors import InputError, choice, within
from bltools.signals.activity import PAUSES
from bltools.signals.corpus import Corpus, Span
from bltools.storage.audio import resample
from bltools.storage.columns import Columns, join, take
from bltools.storage.files import Location

log = logging.getLogger(__name__)

Names = Location | Sequence[Location]

TONES = 125 * 2.0 ** np.arange(6)
LEVEL = np.float32(0.1)


def _noise(generator: np.random.Generator, rate: int, samples: int) -> np.ndarray:
    return generator.standard_normal(samples, np.float32)


def _tones(generator: np.random.Generator, rate: int, samples: int) -> np.ndarray:
    tones = TONES[rate > 2 * TONES]
    cycles = np.outer(tones / rate, np.arange(samples)) + generator.random((len(tones), 1))
    return np.sin(2 * np.pi * (cycles % 1).astype(np.float32)).sum(axis=0) * math.sqrt(2 / len(tones))


def _bsar(generator: np.random.Generator, rate: int, samples: int) -> np.ndarray:
    from bltools.signals.autoregressive import RATE, speech_like

    return resample(speech_like(generator, math.ceil(samples * RATE / rate) + 16), RATE, rate)[:samples]


SYNTHETIC: dict[str, Callable[[np.random.Generator, int, int], np.ndarray]] = {
    "noise": _noise,
    "bsar": _bsar,
    "tones": _tones,
}


@dataclass(frozen=True)
class Synthetic:
    name: str
    paths: tuple[Path, ...] = ()

    def choose(self, draws: Draws, splits: np.ndarray) -> Columns:
        empty = np.full(len(splits), "")
        return {"file": empty, "class": np.full(len(splits), self.name), "speaker": empty}

    def excerpt(self, file: str, split: str, generator: np.random.Generator, span: Span) -> np.ndarray:
        return LEVEL * SYNTHETIC[self.name](generator, span.rate, span.samples)[None]


@dataclass(frozen=True)
class Choices:
    """What each record's source will emit."""

    which: np.ndarray
    labels: Columns
    splits: np.ndarray
    draws: Draws

    def __getitem__(self, rows: slice) -> "Choices":
        return Choices(self.which[rows], take(self.labels, rows), self.splits[rows], self.draws[rows])


class Signals:
    """Several sources of sound, each as likely as the others unless it is given a weight, as in `speech=3`."""

    def __init__(self, names: Names, keep_channels: int = 1, pauses: str = "avoid") -> None:
        names = [names] if isinstance(names, str | os.PathLike) else names
        if not names:
            raise InputError("say what the sources emit: --signals with a folder of audio, or noise, bsar or tones")
        given, weights = zip(*map(_weighted, names), strict=True)
        self.shares, self.pauses = np.cumsum(weights) / sum(weights), choice("--pauses", pauses, PAUSES)
        for name in SYNTHETIC.keys() & given:
            if os.path.exists(name):
                log.warning("'%s' is the built-in sound; for the folder of that name, write ./%s", name, name)
        opened: dict[Location, Corpus | Synthetic] = {
            name: Synthetic(str(name)) if name in SYNTHETIC else Corpus(Path(name), keep_channels, self.pauses)
            for name in dict.fromkeys(given)
        }
        self.names, self.sources = [os.fspath(name) for name in names], [opened[name] for name in given]

    @property
    def paths(self) -> list[Path]:
        return [path for source in self.sources for path in source.paths]

    def choose(self, draws: Draws, splits: np.ndarray) -> Choices:
        which = np.searchsorted(self.shares[:-1], draws.uniform("corpus"), side="right")
        groups = {int(index): np.flatnonzero(which == index) for index in np.unique(which)}
        parts = join([self.sources[index].choose(draws[rows], splits[rows]) for index, rows in groups.items()])
        labels = take(parts, np.argsort(np.concatenate(list(groups.values()))))
        labels["corpus"] = np.array([source.name for source in self.sources])[which]
        return Choices(which, labels, splits, draws)

    def excerpt(self, choices: Choices, row: int, span: Span, take: int = 0) -> np.ndarray:
        """(channels, samples). Each `take` is another."""
        file, split = str(choices.labels["file"][row]), str(choices.splits[row])
        generator = choices.draws.generator(row, "excerpt", take)
        return self.sources[choices.which[row]].excerpt(file, split, generator, span)


def _weighted(name: Location) -> tuple[Location, float]:
    parts = re.fullmatch(r"(.+)=(-?[\d.]*\d)", name) if isinstance(name, str) and not os.path.exists(name) else None
    if not parts or parts[2].count(".") > 1:
        return name, 1
    within(f"the weight of {parts[1]}", float(parts[2]), 1e-6, 1e6)
    return parts[1], float(parts[2])
