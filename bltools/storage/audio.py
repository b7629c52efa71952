"""Audio files, in any format that libsndfile reads."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from bltools.errors import InputError

SUFFIXES = {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw"}
SUFFIXES |= {".aif", ".aifc", ".oga", ".opus", ".snd", ".sph", ".wave", ".bwf", ".wv1", ".wv2", ".mp2"}


def audio_files(folder: Path) -> list[str]:
    """The audio files below a folder, relative to it and sorted. Hidden ones are left out; links are followed."""
    found: list[str] = []
    visited: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = "".join(part + "/" for part in Path(parent).relative_to(folder).parts)
        found += [prefix + n for n in names if n[0] != "." and os.path.splitext(n)[1].lower() in SUFFIXES]
    return sorted(found)


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    path.stat()  # libsndfile would call a missing file a "system error"
    try:
        with soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file:
            yield file
    except (soundfile.LibsndfileError, TypeError) as error:
        reason = getattr(error, "error_string", "it has no header").rstrip(".")
        raise InputError(f"cannot read {path} as audio ({reason}); convert it to WAV or FLAC") from error


def read_block(file: soundfile.SoundFile, frames: int) -> np.ndarray:
    """Up to so many more samples, as (channels, samples)."""
    return file.read(frames, dtype="float32", always_2d=True).T


def write_audio(path: Path, audio: np.ndarray, rate: int) -> None:
    """(samples,) or (channels, samples), as a float WAV file, which cannot clip."""
    data = io.BytesIO()  # libsndfile would hide why a write failed
    soundfile.write(data, audio.T, rate, "FLOAT", format="WAV")
    path.write_bytes(data.getbuffer())


def resample(audio: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """Along the last axis, with no delay."""
    if rate == new_rate:
        return audio
    channels = audio.reshape(-1, audio.shape[-1])
    return np.ascontiguousarray(soxr.resample(channels.T, rate, new_rate).T).reshape(*audio.shape[:-1], -1)
