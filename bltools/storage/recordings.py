"""Recordings from an array, read block by block: files, one file for each microphone, or a live stream."""

import atexit
import io
import re
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from bltools.errors import InputError, choice, within
from bltools.storage.acoular import TimeData, is_time_data
from bltools.storage.audio import audio_files, open_audio, read_block
from bltools.storage.output import writing

RAW_FORMATS = {
    "u8": ("PCM_U8", 1),
    "s16le": ("PCM_16", 2),
    "s24le": ("PCM_24", 3),
    "s32le": ("PCM_32", 4),
    "f32le": ("FLOAT", 4),
    "f64le": ("DOUBLE", 8),
}
_WAV_FORMATS = {(1, 8): "u8", (1, 16): "s16le", (1, 24): "s24le", (1, 32): "s32le", (3, 32): "f32le", (3, 64): "f64le"}


@dataclass(frozen=True)
class Recording:
    name: str
    sample_rate: int
    channels: int
    blocks: Callable[[Iterator[int]], Iterator[np.ndarray]]
    """(channels, samples) blocks of the sizes asked for, until the recording ends."""
    paths: tuple[Path, ...] = ()
    is_live: bool = False
    samples: int | None = None  # of the whole files, where it is stored

    def between(self, start: float, end: float) -> "Recording":
        """The part of a stored recording between two times, in seconds."""
        first, last = (int(min(seconds * self.sample_rate + 0.5, 2**62)) for seconds in (start, end))
        return replace(self, blocks=partial(_blocks, self.paths, first, last))


def from_array(audio: np.ndarray, sample_rate: int) -> Recording:
    def blocks(sizes: Iterator[int]) -> Iterator[np.ndarray]:
        start = 0
        while start < audio.shape[1]:
            block = audio[:, start : start + next(sizes)].astype(np.float32, copy=False)
            start += block.shape[1]
            yield block

    if audio.ndim != 2:
        raise InputError(f"audio must be (channels, samples), not {audio.shape}")
    return Recording("audio", sample_rate, len(audio), blocks)


def from_paths(paths: Sequence[Path]) -> list[Recording]:
    """A recording for each file, in folders too. Mono files that are given together are one recording's channels."""
    files: list[Path] = []
    for path in paths:
        found = [path / name for name in sorted(audio_files(path), key=_natural)] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no audio files")
        files += found
    recordings = [_from_files([file]) for file in files]
    if len(recordings) < 2 or any(recording.channels > 1 for recording in recordings):
        return recordings
    return [_from_files(files)]


def from_stream(stream: io.BufferedReader, name: str) -> Recording:
    """WAV is read as it arrives. Other formats cannot be, and are first copied to a temporary file."""
    if stream.peek(1)[:1] != b"R":
        copy = tempfile.NamedTemporaryFile()  # noqa: SIM115 - the recording is read later
        atexit.register(copy.close)
        with writing(f"a copy of {name} to the temporary folder, {tempfile.gettempdir()}"):
            shutil.copyfileobj(stream, copy)
            copy.flush()
        try:
            stored = _from_files([Path(copy.name)])
        except InputError as error:
            raise InputError(f"{name} is neither HDF5 nor audio; for raw samples give --raw and --rate") from error
        return replace(stored, name=name, paths=())
    try:
        layout, size = _wav_header(stream)
    except (struct.error, KeyError) as error:
        raise InputError(
            f"{name} has no whole PCM or float WAV header; for raw samples give --raw and --rate"
        ) from error
    # A program that writes to a pipe cannot know the size, and puts one of these in its place.
    return from_raw(stream, name, *layout, size=None if size == 0 or size >= 0x7FFF0000 else size)


def from_raw(
    stream: BinaryIO, name: str, encoding: str, sample_rate: int, channels: int, size: int | None = None
) -> Recording:
    subtype, width = RAW_FORMATS[choice("--raw format", encoding, RAW_FORMATS)]
    within(f"the sample rate of {name}", sample_rate, 1000, 768_000)
    within(f"the channel count of {name}", channels, 1, 1024)
    frame = width * channels

    def blocks(sizes: Iterator[int]) -> Iterator[np.ndarray]:
        left = size or 1 << 62
        while len(data := stream.read(min(left, next(sizes) * frame))) >= frame:
            left -= len(data)
            raw = io.BytesIO(data[: len(data) // frame * frame])
            with soundfile.SoundFile(raw, "r", sample_rate, channels, subtype, "LITTLE", "RAW") as file:
                yield read_block(file, -1)

    return Recording(name, sample_rate, channels, blocks, is_live=True)


def _wav_header(stream: BinaryIO) -> tuple[tuple[str, int, int], int]:
    """Read up to the samples. libsndfile would believe the header's length, and stop."""
    stream.read(12)
    chunks = {}
    while True:
        name, size = struct.unpack("<4sI", stream.read(8))
        if name == b"data":
            break
        chunks[name] = stream.read(min(size + size % 2, 1 << 26))
    tag, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
    if tag == 0xFFFE:
        (tag,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
    return (_WAV_FORMATS[tag, bits], rate, channels), size


def _from_files(paths: Sequence[Path]) -> Recording:
    layouts = []
    for path in paths:
        with _open(path) as file:
            layouts.append((file.samplerate, file.frames, file.channels))
        if layouts[-1][:2] != layouts[0][:2]:
            raise InputError(
                f"{paths[0]} and {path} differ in length or sample rate, so they are not channels of one recording"
            )
    (rate, samples, _), blocks = layouts[0], partial(_blocks, paths, 0, 1 << 62)
    return Recording(str(paths[0]), rate, sum(layout[2] for layout in layouts), blocks, tuple(paths), samples=samples)


def _blocks(paths: Sequence[Path], first: int, last: int, sizes: Iterator[int]) -> Iterator[np.ndarray]:
    with ExitStack() as stack:
        files = [stack.enter_context(_open(path)) for path in paths]
        for file in files if first else ():
            file.seek(min(first, file.frames))
        left = last - first
        for size in sizes:
            parts = [read_block(file, min(size, left)) for file in files]
            length = min(part.shape[1] for part in parts)
            left -= length
            if not length:
                return
            yield parts[0] if len(parts) == 1 else np.concatenate([part[:, :length] for part in parts])


def _open(path: Path) -> Any:
    return TimeData(path) if is_time_data(path) else open_audio(path)


def _natural(name: str) -> list[int | str]:
    """A key that puts mic2 before mic10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
