"""What training and inference need from any architecture."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

from bltools.localize.estimator import Estimator, Sources
from bltools.models.batches import Batch, Regimen
from bltools.parallel import thread_count


class Network(torch.nn.Module):
    config: dict[str, Any]
    """The constructor's keyword arguments, which the model file keeps."""

    suits_any_array = False
    most_sources = 1
    min_confidence = 0.5

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        """For clips of `longest` samples, or of any length."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """What training lowers, and the vectors (windows, 3) that the network points along, where it should."""
        raise NotImplementedError

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int, sources: Sources) -> Estimator:
        raise NotImplementedError

    def freeze(self) -> None:
        """Make ready for estimates alone. The weights must not change after this."""
        self.eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)


@cache
def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def half_precision(module: torch.nn.Module) -> torch.autocast:
    """bfloat16 for training, on hardware that has it. Estimates are always made in float32."""
    device = next(module.parameters()).device.type
    return torch.autocast(device, torch.bfloat16, enabled=module.training and has_bfloat16(device))


def mirrored(vectors: torch.Tensor, mirror: torch.Tensor) -> torch.Tensor:
    """(..., 3) on the side that an array reports, by its `Ambiguity.mirror`."""
    return vectors - 2 * (vectors @ mirror).clamp(max=0)[..., None] * mirror


def mean(x: torch.Tensor, dim: int) -> torch.Tensor:
    """Keeps the dimension. torch's own would copy bfloat16 to float32 first."""
    return x.sum(dim=dim, keepdim=True) / x.shape[dim]


@contextmanager
def torch_threads(threads: int | None) -> Iterator[None]:
    """By default as many as OMP_NUM_THREADS says, which torchrun sets to 1, or else one for each core."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if threads is None and "OMP_NUM_THREADS" in os.environ else thread_count(threads))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch draws from this seed, and the caller's own random state is left as it was."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """Quick enough for each step, whose draws then do not depend on the steps before."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
