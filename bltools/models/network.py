"""What training and inference need from any architecture."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from bltools.localize.estimator import Estimator
from bltools.parallel import thread_count


@dataclass(frozen=True)
class Batch:
    """Windows (windows, mics, samples) from one array, and unit vectors to their sources: NaN if there is none."""

    audio: np.ndarray
    directions: np.ndarray
    mics: np.ndarray
    sample_rate: int


@dataclass(frozen=True)
class Regimen:
    """How an architecture is trained. Each step takes one of `shapes`: so many windows of so many samples."""

    shapes: tuple[tuple[int, int], ...]
    steps: int
    is_published: bool = False  # the paper's optimiser and decay, rather than faster ones
    learning_rate: float = 0.01
    sourceless: float = 0.0  # the share of windows that hold noise alone


class Network(torch.nn.Module):
    config: dict[str, Any]
    """The constructor's keyword arguments, which the model file keeps."""

    suits_any_array = False
    min_confidence = 0.5

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        """For clips of `longest` samples, or of any length."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """What training lowers, and the vectors (windows, 3) that the network points along."""
        raise NotImplementedError

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> Estimator:
        raise NotImplementedError

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=next(self.parameters()).device)


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(thread_count(threads))
    try:
        yield
    finally:
        torch.set_num_threads(before)
