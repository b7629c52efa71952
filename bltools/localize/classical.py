"""SRP-PHAT, MUSIC, NormMUSIC, GCC-PHAT and GCC; and through pyroomacoustics, CSSM, WAVES, TOPS and FRIDA."""

from dataclasses import dataclass, replace

import numpy as np

from bltools.acoustics import pyroom
from bltools.errors import InputError, choice, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.arrays import spacings
from bltools.geometry.directions import SOUND_SPEED
from bltools.localize import kernels
from bltools.localize.estimator import ONE_SOURCE, Estimates, Sources
from bltools.localize.search import Grid, Response
from bltools.localize.stft import Stft, filled_bins

BORROWED = ("cssm", "waves", "tops", "frida")
METHODS = {"srp-phat": 5000, "music": 7000, "normmusic": 5000, "gcc-phat": 6000, "gcc": 6000}
METHODS |= dict.fromkeys(BORROWED, 4000)
"""Each with the top of its default band, in hertz."""

LOWEST = 300
LEAST_COHERENCE, LEAST_SHARE = 0.1, 0.65
"""For --sources auto, a peak is a source if its coherence is at least this, and this share of the highest."""


@dataclass
class Classical:
    name: str = "srp-phat"
    band: tuple[float, float] | None = None
    nfft: int | None = None
    sources: Sources = ONE_SOURCE
    search: str = "auto"
    sound_speed: float = SOUND_SPEED
    min_confidence: float = 0.1
    needs_every_mic: bool = False

    def __post_init__(self) -> None:
        self.name = choice("method", self.name, METHODS)
        self.search = choice("search", self.search, ("auto", "horizon", "sphere"))
        within("--sound-speed", self.sound_speed, 100, 6000, " m/s")
        if self.nfft is not None:
            within("--nfft", self.nfft, 16, 1 << 16)
        if self.band and not 0 <= self.band[0] < self.band[1] < 1e6:
            raise InputError(f"--band is {self.band[0]:g}:{self.band[1]:g}; give low:high in hertz, as in 100:4000")
        if self.sources.most > 1 and self.name.startswith("gcc"):
            raise InputError(f"{self.name} finds one source; for {self.sources}, use srp-phat or normmusic")
        if self.sources.is_auto and self.name != "srp-phat":
            raise InputError(f"{self.name} must be told how many sources there are; for auto, use srp-phat or bl infer")
        if self.name in BORROWED and self.search == "sphere":
            raise InputError(f"{self.name} finds azimuth alone; for --search sphere, use srp-phat or normmusic")

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> "ClassicalEstimator":
        size = self.nfft or _default_size(sample_rate, samples)
        if samples < size:
            raise InputError(
                f"a window of {samples} samples is shorter than the FFT, {size}; change --nfft or --window"
            )
        stft = Stft.for_band(sample_rate, size, *(self.band or (LOWEST, METHODS[self.name])))
        if ("music" in self.name or self.name in BORROWED) and self.sources.most >= len(mics):
            raise InputError(f"{self.name} needs more microphones than sources: {len(mics)} cannot find {self.sources}")
        if "music" in self.name and self.sources.most > stft.frames(samples):
            raise InputError(f"{self.name} needs a frame for each source; lower --nfft or lengthen --window")
        if self.name in BORROWED and np.ptp(mics[:, 2]) > 0.05 * spacings(mics).max():
            raise InputError(f"{self.name} needs all microphones at one height; use srp-phat or normmusic")
        if self.name == "frida" and Ambiguity(mics).is_line:
            raise InputError("frida cannot work with a line of microphones; use another method")
        kind = BorrowedEstimator if self.name in BORROWED else ClassicalEstimator
        return kind(self, mics - mics.mean(axis=0), stft)


def _default_size(sample_rate: int, samples: int) -> int:
    """About 16 ms, and shorter where a window would otherwise hold fewer than seven frames."""
    return max(16, 2 ** min(round(np.log2(0.016 * sample_rate)), int(np.log2(max(samples / 4, 1)))))


class ClassicalEstimator:
    """The evidence is (windows, bins, vectors, mics): vectors whose outer products sum to each bin's covariance."""

    def __init__(self, method: Classical, mics: np.ndarray, stft: Stft) -> None:
        self.method, self.mics, self.stft = method, mics, stft
        self.ambiguity = Ambiguity(mics)
        self.circle = Grid(self.ambiguity)
        self.sphere = None
        if method.search != "horizon" and not self.ambiguity.is_line:
            beamwidth = np.degrees(method.sound_speed / (stft.frequencies[-1] * spacings(mics).max()))
            self.sphere = Grid(self.ambiguity, float(np.clip(beamwidth / 3, 2, 10)))

    def gather(self, windows: np.ndarray) -> np.ndarray:
        spectra = self.stft(windows)
        size = np.abs(spectra)
        filled = filled_bins(np.einsum("wmtf,wmtf->wf", size, size))[:, None, None]
        spectra *= filled / np.maximum(size, 1e-30) if self.method.name.endswith("phat") else filled
        return _compress(spectra.transpose(0, 3, 2, 1))

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return _compress(np.concatenate([first, second], axis=2))

    def decide(self, evidence: np.ndarray) -> Estimates:
        largest = np.abs(evidence.view(np.float32)).max(axis=(1, 2, 3), keepdims=True)
        vectors = evidence / np.maximum(largest, 1e-30)
        if "music" in self.method.name:
            vectors = _signal_space(vectors, self.method.sources.most)
        found = self._search(vectors, self.sphere or self.circle)
        if self.sphere and self.method.search == "auto" and self.ambiguity.is_round and self.method.sources.most == 1:
            found = self._prefer_horizon(vectors, found)
        found[largest.ravel() == 0] = np.nan
        azimuth, elevation = self.ambiguity.report(found, self.sphere is not None)
        confidence = np.where(np.isnan(azimuth), 0, self._coherence(vectors, found))
        if self.method.sources.is_auto:
            is_source = confidence >= np.maximum(LEAST_COHERENCE, LEAST_SHARE * confidence[:, :1])
            azimuth, elevation = np.where(is_source, [azimuth, elevation], np.nan)
            confidence *= is_source
        return Estimates(azimuth, elevation, confidence)

    def spectrum(self, windows: np.ndarray) -> np.ndarray:
        """(windows, directions): the coherence along `circle`."""
        return self._coherence(self.gather(windows), self.circle.directions[None])

    def _search(self, vectors: np.ndarray, grid: Grid) -> np.ndarray:
        response = self._delay_fit(vectors) if self.method.name.startswith("gcc") else self._steered(vectors)
        return grid.refine(response, grid.peaks(response(grid.directions[None]), self.method.sources.most))

    def _prefer_horizon(self, vectors: np.ndarray, found: np.ndarray) -> np.ndarray:
        """A flat array hardly resolves low elevations, and reverberation draws it toward the zenith.

        A round one can find azimuth without elevation, so it keeps to the horizon unless that clearly fits worse.
        """
        level = self._search(vectors, self.circle)
        is_above = 1 - self._coherence(vectors, found) < 0.5 * (1 - self._coherence(vectors, level))
        return np.where(is_above[..., None], found, level)

    def _lags(self, directions: np.ndarray) -> np.ndarray:
        """(windows or 1, mics, directions): how early each microphone hears each direction, in FFT lengths."""
        scale = self.stft.sample_rate / (self.stft.size * self.method.sound_speed)
        return np.ascontiguousarray(self.mics * scale @ directions.swapaxes(1, 2), np.float32)

    def _steered(self, vectors: np.ndarray) -> Response:
        kind = kernels.MUSIC if "music" in self.method.name else kernels.POWER
        weights = np.asarray(vectors[:, :, 0].any(axis=2), np.float32)
        unscaled = self.method.name == "normmusic"

        def response(directions: np.ndarray) -> np.ndarray:
            nonlocal unscaled  # the first call scans the whole grid, which fixes each bin's peak
            normalise, unscaled = unscaled, False
            return kernels.scan(vectors, self._lags(directions), self.stft.first, kind, weights, normalise)

        return response

    def _delay_fit(self, vectors: np.ndarray) -> Response:
        """Take each pair's delay from the peak of its cross-correlation, and score directions by how they fit."""
        first, second = np.triu_indices(len(self.mics), 1)
        baselines = (self.mics[first] - self.mics[second]) / self.method.sound_speed
        longest, step = np.linalg.norm(baselines, axis=1), 1 / (8 * self.stft.frequencies[-1])
        lags = np.arange(-(reach := int(longest.max() / step) + 2), reach + 1) * step
        basis = np.exp(-2j * np.pi * np.outer(self.stft.frequencies, lags)).astype(np.complex64)
        allowed = np.abs(lags[1:-1]) <= longest[:, None] + step / 2
        delays = np.empty((len(vectors), len(first)), np.float32)
        for window, snapshots in enumerate(vectors):
            correlation = ((snapshots.swapaxes(1, 2) @ snapshots.conj())[:, first, second].T @ basis).real
            peak = np.where(allowed, correlation[:, 1:-1], -np.inf).argmax(axis=1) + 1
            left, top, right = np.take_along_axis(correlation, peak[:, None] + [-1, 0, 1], axis=1).T
            shift = ((right - left) / np.maximum(4 * top - 2 * left - 2 * right, 1e-20)).clip(-1, 1)
            delays[window] = (lags[peak] + shift * step).clip(-longest, longest) / step

        def response(directions: np.ndarray) -> np.ndarray:
            expected = (directions @ baselines.T / step).astype(np.float32)
            # Like least squares for small misfits, and like their sum for large ones, which echoes cause.
            return np.array([
                -np.sqrt((expected[min(w, len(expected) - 1)] - measured) ** 2 + 0.25).sum(axis=1, dtype=float)
                for w, measured in enumerate(delays)
            ])  # fmt: skip

        return response

    def _coherence(self, vectors: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """From 0 for unrelated channels to 1 for one plane wave from that direction."""
        ones = np.ones(vectors.shape[:2], np.float32)
        power = kernels.scan(
            vectors, self._lags(np.nan_to_num(directions)), self.stft.first, kernels.POWER, ones, False
        )
        flat = vectors.view(np.float32).reshape(len(vectors), -1)
        total = np.maximum(np.vecdot(flat, flat), 1e-30)[:, None]
        sources = self.method.sources.most if "music" in self.method.name else 1
        return ((power / total - 1) * sources / (len(self.mics) - sources)).clip(0, 1)


class BorrowedEstimator(ClassicalEstimator):
    """pyroomacoustics searches, a window at a time. Its methods depend on the frames only through their covariance."""

    def __init__(self, method: Classical, mics: np.ndarray, stft: Stft) -> None:
        super().__init__(replace(method, search="horizon"), mics, stft)

    def _search(self, vectors: np.ndarray, grid: Grid) -> np.ndarray:
        method, stft, plane = self.method, self.stft, self.ambiguity.plane
        angles = np.sort(np.arctan2(*(grid.directions @ plane[::-1].T).T) % (2 * np.pi))
        setting = {"fs": stft.sample_rate, "nfft": stft.size, "c": method.sound_speed, "azimuth": angles}
        found, bins = np.full((len(vectors), method.sources.most), np.nan), range(stft.first, stft.stop)
        for window in np.flatnonzero(vectors.any(axis=(1, 2, 3))):
            spectra = vectors[window].transpose(2, 0, 1)
            some = pyroom.azimuths(method.name.upper(), self.mics @ plane.T, spectra, bins, found.shape[1], **setting)
            found[window, : len(some)] = some
        return np.stack([np.cos(found), np.sin(found)], axis=2) @ plane


def _compress(snapshots: np.ndarray) -> np.ndarray:
    """No more vectors than microphones, with the same covariance: the columns of its Cholesky factor."""
    count, mics = snapshots.shape[2:]
    snapshots = np.ascontiguousarray(snapshots)
    if count <= mics:
        return snapshots
    covariance = (snapshots.swapaxes(2, 3) @ snapshots.conj()).astype(np.complex128)
    trace = np.trace(covariance, axis1=2, axis2=3).real[..., None, None]
    factor = np.linalg.cholesky(covariance + (2e-6 * trace + 1e-300) * np.eye(mics))
    return np.ascontiguousarray(factor.swapaxes(2, 3), np.complex64)


def _signal_space(vectors: np.ndarray, sources: int) -> np.ndarray:
    if sources == 1:
        return kernels.leading_vectors(vectors)
    leading = np.linalg.eigh(vectors.swapaxes(2, 3) @ vectors.conj())[1][..., -sources:]
    return np.ascontiguousarray(leading.swapaxes(2, 3) * vectors.any(axis=(2, 3), keepdims=True))
