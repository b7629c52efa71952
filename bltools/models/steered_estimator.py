"""Running the steered network: one source after another, a second at a time."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from bltools.geometry.directions import unit
from bltools.localize.estimator import Estimates, Sources
from bltools.models.spectra import Spectra
from bltools.models.steering import Steering

LONGEST_SECONDS = 1.0
BATCH_SECONDS, BATCH_MICS = 2.0, 16
"""A batch on a CPU has so much audio, or less where more microphones make its covariances large."""

SAME_SOURCE = math.cos(math.radians(15))
LEAST_SUPPORT = 0.1
"""With auto, a source in a long window needs this share of the weight that the first has."""


@dataclass(frozen=True)
class Heard:
    steering: Steering
    outers: torch.Tensor  # (bins, windows, mics², 2 × frames): x xᴴ
    scales: torch.Tensor  # (bins, windows, views, 2 × frames): 1 / xᴴ W x
    fine: torch.Tensor  # (windows, groups, frames, GROUP, detail)
    facts: torch.Tensor


@dataclass(frozen=True)
class Answer:
    logits: list[torch.Tensor]  # for each coarse pass, (windows, grid)
    direction: torch.Tensor  # (windows, 3)
    confidence: torch.Tensor  # (windows,), the logit of a source being close to this direction
    presence: torch.Tensor  # (windows,), the logit of there being one more source at all


class SteeredEstimator:
    """The evidence is (windows, stretches, sources, 4): directions and confidences for each second or less."""

    def __init__(self, network: Any, spectra: Spectra, sample_rate: int, sources: Sources) -> None:
        self.network, self.spectra, self.sample_rate, self.sources = network, spectra, sample_rate, sources

    @torch.inference_mode()
    def gather(self, windows: np.ndarray) -> np.ndarray:
        count = math.ceil(windows.shape[2] / (1.1 * LONGEST_SECONDS * self.sample_rate))
        size = windows.shape[2] // count
        stretches = windows[..., : count * size].reshape(*windows.shape[:2], count, size).swapaxes(1, 2)
        flat = stretches.reshape(-1, windows.shape[1], size)
        seconds = BATCH_SECONDS if self.network.device.type == "cpu" else 64
        seconds *= min(1, (BATCH_MICS / windows.shape[1]) ** 2)
        step = max(1, round(seconds * self.sample_rate / (size + 4 * self.spectra.size)))
        found = [self.search(self.network.tensor(flat[start : start + step])) for start in range(0, len(flat), step)]
        return torch.cat(found).double().cpu().numpy().reshape(len(windows), count, -1, 4)

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.concatenate([first, second], axis=1)

    def decide(self, evidence: np.ndarray) -> Estimates:
        found = evidence[:, 0] if evidence.shape[1] == 1 else np.stack([self._pool(window) for window in evidence])
        directions = np.where(found[..., 3:] > 0, found[..., :3], np.nan)
        return Estimates(*self.spectra.steering.ambiguity.report(directions, with_elevation=True), found[..., 3])

    def search(self, windows: torch.Tensor) -> torch.Tensor:
        """(windows, sources, 4), and zeros past the last source."""
        heard = self.network.hear(self.spectra, windows)
        found, going = windows.new_zeros(len(windows), 0, 4), windows.new_ones(len(windows), 1)
        for _ in range(self.sources.most):
            answer = self.network(heard, found[..., :3])
            going = going * (answer.presence[:, None] > 0) if self.sources.is_auto else going
            latest = torch.cat([answer.direction, answer.confidence.sigmoid()[:, None]], dim=1) * going
            found = torch.cat([found, latest[:, None]], dim=1)
            if not torch.compiler.is_exporting() and not going.any():
                break
        return torch.nn.functional.pad(found, (0, 0, 0, self.sources.most - found.shape[1]))

    def _pool(self, stretches: np.ndarray) -> np.ndarray:
        """A source is the mean of the estimates that agree with the best supported one. The surer weigh more."""
        directions, confidence = stretches[..., :3].reshape(-1, 3), stretches[..., 3].ravel()
        weights = confidence**2 / (1.05 - confidence)
        surest = np.argsort(-weights)[:400]
        agree, found = directions[surest] @ directions.T > SAME_SOURCE, np.zeros(stretches.shape[1:])
        totals = np.zeros(len(found))
        for index, source in enumerate(found):
            kept = agree[(agree @ weights).argmax()] * weights
            if not kept.any() or (self.sources.is_auto and kept.sum() < LEAST_SUPPORT * totals[0]):
                break
            source[:3], source[3], totals[index] = unit(kept @ directions), kept @ confidence, kept.sum()
            weights = weights * (directions @ source[:3] < SAME_SOURCE) * (kept == 0)
        # Estimates that agree with no source make each less sure.
        found[:, 3] /= totals + weights.sum() / len(found) + 1e-30
        return found
