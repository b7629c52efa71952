"""A folder of dry audio, or one file, read a piece at a time."""

import logging
import math
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bltools.chance import SPLITS, Draws
from bltools.errors import InputError
from bltools.signals.activity import active_starts, frame_energy, is_sound, voiced
from bltools.signals.speakers import assign_splits, speakers
from bltools.storage.audio import audio_files, open_audio, read_block, resample
from bltools.storage.columns import Columns
from bltools.storage.files import check_finite

log = logging.getLogger(__name__)

CACHE_BYTES = 200 << 20
CHECKED_AT_ONCE = 500
"""A corpus of more files is checked for silence only as its files are drawn."""

PIECE_SECONDS = 40
SHORTEST_TO_CUT = 2.0
RESAMPLER_MARGIN = 0.01


@dataclass(frozen=True)
class Span:
    """An excerpt's sample rate and parts, in samples. The source must sound in the `active` part."""

    rate: int
    active: int
    before: int = 0
    after: int = 0

    @property
    def samples(self) -> int:
        return self.before + self.active + self.after


@dataclass(frozen=True)
class _Piece:
    audio: np.ndarray  # (channels, samples)
    rate: int
    hop: int
    energy: np.ndarray
    _starts: dict[int, Any] = field(default_factory=dict)  # for the last length that was asked for

    def start(self, samples: int, earliest: int, generator: np.random.Generator) -> int:
        """The first sample of an active stretch of so many `samples`: from `earliest` on, if there is one."""
        width = max(1, samples // self.hop)
        if (starts := self._starts.get(width)) is None:
            self._starts.clear()
            starts = self._starts[width] = active_starts(self.energy, self.hop, width)
        early = 0 if isinstance(starts, range) else int(starts.searchsorted(earliest))
        # The late ones must not be so few that every clip repeats them.
        early *= 3 * early <= 2 * len(starts)
        return int(starts[early + generator.integers(len(starts) - early)])


class Corpus:
    """Of a file with several channels, the loudest is used, unless it has exactly `keep_channels`.

    Excerpts avoid the pauses, or keep them, or come from what the voice detector leaves.
    """

    def __init__(self, root: Path, keep_channels: int = 1, pauses: str = "avoid") -> None:
        if not root.exists():
            raise InputError(f"{root} does not exist; give a folder or file of audio, or noise, bsar or tones")
        self.name = root.absolute().name if root.name not in ("", "..") else root.resolve().name
        self.folder, self.files = (root, audio_files(root)) if root.is_dir() else (root.parent, [root.name])
        if not self.files:
            raise InputError(f"{root} holds no audio files; give a folder with WAV, FLAC, OGG, MP3 or the like")
        self.paths, self.keep_channels, self.pauses = (root,), keep_channels, pauses
        self._frames: dict[str, tuple[int, int]] = {}
        self._faults: dict[str, str] = {}
        self._parts: dict[str, list[int]] = {}
        self._reported = 0
        self._cache: OrderedDict[tuple[str, int, int], _Piece | None] = OrderedDict()
        self._cached_bytes, self._lock = 0, threading.Lock()

        self._owners = dict(zip(self.files, speakers(self.files), strict=True))
        usable = [file for file in self.files if len(self.files) > CHECKED_AT_ONCE or self._is_usable(file)]
        if not usable:
            raise InputError(f"{root} has no usable audio: {next(iter(self._faults.values()))}")
        self._report_faults()
        owners = [self._owners[file] for file in usable]
        self._is_cut = len(set(owners)) < len(SPLITS)
        splits = None if self._is_cut else assign_splits(owners)
        self._members = [np.array(usable)[slice(None) if splits is None else splits == k] for k in range(len(SPLITS))]

    def __getstate__(self) -> dict[str, object]:
        fresh = {"_cache": OrderedDict(), "_cached_bytes": 0, "_lock": None}
        return self.__dict__ | fresh | {"folder": self.folder.absolute()}

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def choose(self, draws: Draws, splits: np.ndarray) -> Columns:
        """For each record, a file of its split."""
        chosen = np.empty(len(splits), object)
        for name, members in zip(SPLITS, self._members, strict=True):
            pending = np.flatnonzero(splits == name)
            for attempt in range(200):
                chosen[pending] = members[draws[pending].bits("file", attempt) % len(members)]
                pending = pending[np.array([not self._is_usable(file) for file in chosen[pending]], bool)]
                if not len(pending):
                    break
            else:
                raise InputError(f"{self.folder} has no usable {name} audio: {self._faults[chosen[pending[0]]]}")
        self._report_faults()
        classes = [file.partition("/")[0] if "/" in file else self.folder.resolve().name for file in chosen]
        owners = [self._owners[file] for file in chosen]
        return {"file": chosen.astype(str), "class": np.array(classes), "speaker": np.array(owners)}

    def excerpt(self, file: str, split: str, generator: np.random.Generator, span: Span) -> np.ndarray:
        """(channels, samples). A short file is looped."""
        piece = self._draw_piece(file, split, span.samples / span.rate, generator)
        ratio = piece.rate / span.rate
        lead, active, rest = (math.ceil(n * ratio) for n in (span.before, span.active, span.active + span.after))
        start = piece.start(active, lead, generator)
        margin = 0 if ratio == 1 else round(RESAMPLER_MARGIN * piece.rate)
        first, last = start - lead - margin, start + rest + margin
        if first >= 0 and last <= piece.audio.shape[1]:
            native = piece.audio[:, first:last]
        else:
            native = piece.audio.take(np.arange(first, last) % piece.audio.shape[1], axis=1)
        skip = round((lead + margin) / ratio) - span.before
        return resample(native, piece.rate, span.rate)[:, skip : skip + span.samples]

    def _draw_piece(self, file: str, split: str, seconds: float, generator: np.random.Generator) -> _Piece:
        frames, rate = self._frames[file]
        first, last = 0, frames
        if self._is_cut and frames >= SHORTEST_TO_CUT * rate:
            first, last = self._part(file, SPLITS.index(split))
        count = max(1, int((last - first) / (rate * max(PIECE_SECONDS, 2 * seconds)) + 0.5))
        for index in generator.permutation(count).tolist():
            if piece := self._piece(file, *(first + (last - first) * k // count for k in (index, index + 1))):
                return piece
        raise InputError(f"{self.folder / file} is silent or damaged in the part that {split} records use; remove it")

    def _part(self, file: str, split: int) -> tuple[int, int]:
        """With too few speakers to go round, each split gets its own part of a file's sounding time."""
        if file not in self._parts:
            with open_audio(self.folder / file) as audio:
                hop = audio.samplerate // 50
                blocks = audio.blocks(hop * 500, dtype="float32", always_2d=True)
                energy = np.concatenate([frame_energy((b - b.mean(axis=0)).T, hop) for b in blocks])
            sounding = np.flatnonzero(np.nan_to_num(energy) >= 1e-3 * np.nanmax(energy))
            inner = sounding[[int(len(sounding) * 0.8), int(len(sounding) * 0.9)]] * hop
            self._parts[file] = [0, *inner.tolist(), self._frames[file][0]] if len(sounding) >= 10 else []
        edges = self._parts[file]
        return (edges[split], edges[split + 1]) if edges else (0, self._frames[file][0])

    def _piece(self, file: str, first: int, last: int) -> _Piece | None:
        key = (file, first, last)
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                return self._cache[key]
        with open_audio(self.folder / file) as source:
            if first:
                source.seek(first)
            audio, rate = read_block(source, last - first), source.samplerate
        piece = None
        if is_sound(audio):
            audio = audio - audio.mean(axis=1, keepdims=True)
            if len(audio) != self.keep_channels:
                audio = audio[[np.einsum("cn,cn->c", audio, audio).argmax()]]
            audio, hop = np.ascontiguousarray(audio), max(1, rate // 200)
            audio = voiced(audio, rate) if self.pauses == "vad" else audio
            energy = frame_energy(audio, hop)
            piece = _Piece(audio, rate, hop, energy if self.pauses == "avoid" else np.ones_like(energy))
        with self._lock:
            if key not in self._cache:
                self._cache[key] = piece
                self._cached_bytes += piece.audio.nbytes if piece else 0
            while self._cached_bytes > CACHE_BYTES and len(self._cache) > 1:
                oldest = self._cache.popitem(last=False)[1]
                self._cached_bytes -= oldest.audio.nbytes if oldest else 0
        return piece

    def _is_usable(self, file: str) -> bool:
        if file not in self._frames and file not in self._faults:
            try:
                self._frames[file] = self._probe(self.folder / file)
            except (InputError, OSError) as error:
                self._faults[file] = str(error)
        return file in self._frames

    def _probe(self, path: Path) -> tuple[int, int]:
        """The length and rate of a file that has sound in it. Most show that in their first block."""
        with open_audio(path) as audio:
            while (block := read_block(audio, 4096)).size:
                check_finite(block, str(path))
                if is_sound(block):
                    return audio.frames, audio.samplerate
        raise InputError(f"{path} is silent")

    def _report_faults(self) -> None:
        if new := list(self._faults.values())[self._reported :]:
            log.warning("passed over %d silent or unreadable file%s: %s", len(new), "s" * (len(new) > 1), new[0])
            self._reported = len(self._faults)
