"""When a signal sounds."""

import numpy as np

SILENCE = 1e-4
"""A swing of -80 dB of full scale: above the dither of 16-bit files."""

ACTIVE = 0.01
"""A stretch is active if it has this share of the power of the loudest one."""

PAUSES = ("avoid", "keep", "vad")
VAD_FRAME, VAD_REACH = 0.01, 0.25
VAD_ENERGY, VAD_CROSSINGS = 0.0012, 1.5
"""The thresholds of Vargas et al.: a frame's sum of squares at 16 kHz and a peak of one, and a ratio of rates."""


def is_sound(audio: np.ndarray) -> bool:
    return bool(audio.size and np.isfinite(audio).all() and np.ptp(audio, axis=-1).max() > 2 * SILENCE)


def frame_energy(audio: np.ndarray, hop: int) -> np.ndarray:
    """The energy of (channels, samples) in each whole frame of `hop` samples."""
    frames = audio[:, : audio.shape[1] // hop * hop].reshape(len(audio), -1, hop)
    return np.einsum("cfn,cfn->f", frames, frames).astype(float)


def active_starts(energy: np.ndarray, hop: int, width: int) -> np.ndarray | range:
    """The first samples of the active stretches of `width` frames, in order. In a signal no longer, any sample is."""
    if width >= len(energy):
        return range(max(1, len(energy) * hop))
    sums = np.concatenate([[0], np.cumsum(energy)])
    power = sums[width:] - sums[:-width]
    return np.flatnonzero(power >= ACTIVE * power.max()) * hop


def above_pauses(powers: np.ndarray) -> np.ndarray:
    """Which parts of a real recording hold its source: those within 15 dB of the loudest, and 5 dB over its floor.

    A steady source is its own floor, so whatever is within 6 dB of the loudest always counts.
    """
    peak, floor = powers.max(), np.percentile(powers, 10)
    return powers >= max(0.03 * peak, min(3 * floor, peak / 4))


def voiced(audio: np.ndarray, rate: int) -> np.ndarray:
    """The frames of (1, samples) that a detector of energy and zero crossings keeps, joined end to end.

    Stretches of loud frames grow at both ends through frames that cross zero more often than the quiet ones do,
    which are unvoiced consonants.
    """
    hop = max(1, round(VAD_FRAME * rate))
    frames = audio[0, : audio.shape[1] // hop * hop].reshape(-1, hop) / np.abs(audio).max()
    kept = np.square(frames).mean(axis=1) * VAD_FRAME * 16000 > VAD_ENERGY
    if kept.all() or not kept.any():
        return audio
    crossings = np.count_nonzero(np.diff(np.signbit(frames), axis=1), axis=1)
    hissing = crossings > VAD_CROSSINGS * crossings[~kept].mean()
    for _ in range(round(VAD_REACH / VAD_FRAME)):
        kept |= hissing & (np.r_[kept[1:], False] | np.r_[False, kept[:-1]])
    return audio[:, : kept.size * hop][:, kept.repeat(hop)]
