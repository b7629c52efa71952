"""The training loop, for any architecture."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from bltools.errors import InputError, within
from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import unit
from bltools.models.batches import Batches
from bltools.models.network import Batch, Network
from bltools.models.optimiser import Optimiser
from bltools.storage.files import Columns

VALIDATIONS = 20
VALIDATION_WINDOWS = 1200


@dataclass(frozen=True)
class Status:
    progress: float
    step: int
    error: float  # the mean validation error of the best weights so far, in degrees


@dataclass(frozen=True)
class Limits:
    """Training stops at whichever comes first."""

    steps: float
    seconds: float

    @classmethod
    def of(cls, steps: int | None, seconds: float | None, usual_steps: int) -> "Limits":
        within("--steps", 1 if steps is None else steps, 1, 1e9)
        within("--max-time", 1 if seconds is None else seconds, 0.1, 1e8, " seconds")
        return cls(steps or (math.inf if seconds else usual_steps), seconds or math.inf)

    def progress(self, step: int, seconds: float) -> float:
        return min(1.0, max(step / self.steps, seconds / self.seconds))


@dataclass
class Result:
    """The best weights so far."""

    weights: Columns = field(default_factory=dict)
    loss: float = math.inf
    error: float = math.inf
    curves: dict[str, list[float]] = field(default_factory=dict)


def fit(
    network: Network,
    training: Batches,
    validation: Batches,
    limits: Limits,
    workers: int,
    report: Callable[[Status], None],
) -> Iterator[Result]:
    """Train until either limit is reached, and give the result after each validation."""
    began, result, losses = time.monotonic(), Result(), []
    optimiser = Optimiser(network, training.regimen)
    shapes = training.regimen.shapes
    # A short run must not spend most of its time on validation.
    windows = min(VALIDATION_WINDOWS, limits.steps * shapes[0][0] / 8, limits.seconds * 4)
    rounds = math.ceil(windows / sum(count for count, _ in shapes))
    held_out = [validation[index] for index in range(rounds * len(shapes))]

    progress, due, validating = 0.0, 1 / VALIDATIONS, 0.0
    for step, batch in enumerate(load(training, workers), 1):
        loss, _ = network.loss(batch)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise InputError(f"the loss became {losses[-1]} at step {step}; look for NaN or huge samples in the clips")
        optimiser.step(loss, progress)
        elapsed = time.monotonic() - began
        progress = limits.progress(step, elapsed + validating)
        if progress == 1 or (progress >= due and len(losses) >= 3 * len(held_out)):
            held_out_loss, error = _validate(network.eval(), held_out)
            network.train()
            validating, due = time.monotonic() - began - elapsed, progress + 1 / VALIDATIONS
            # The loss decides, since a few wild misses make the mean error too noisy to rank weights by.
            if held_out_loss < result.loss or not result.weights:
                result.loss, result.error = held_out_loss, error
                result.weights = {name: w.cpu().numpy().copy() for name, w in network.state_dict().items()}
            point = {"step": step, "seconds": elapsed, "loss": float(np.mean(losses)), "validation_error": error}
            for name, value in (point | {"validation_loss": held_out_loss}).items():
                result.curves.setdefault(name, []).append(value)
            losses.clear()
            yield result
        report(Status(progress, step, result.error))
        if progress == 1:
            return


def load(batches: Batches, workers: int, context: str | None = None) -> Iterator[Batch]:
    """The same batches, whether this process makes them or `workers` others do."""
    if not workers:
        return map(batches.__getitem__, itertools.count())
    loader: torch.utils.data.DataLoader = torch.utils.data.DataLoader(
        _Guarded(batches),
        batch_size=None,
        sampler=range(1 << 62),
        num_workers=workers,
        prefetch_factor=8,
        multiprocessing_context=context,
    )
    return map(_Guarded.unpack, loader)


@dataclass(frozen=True)
class _Guarded(torch.utils.data.Dataset):
    """Carries an InputError out of a worker as it is, where torch would paste a traceback into its message."""

    batches: Batches

    def __getitem__(self, index: int) -> Batch | InputError:
        try:
            return self.batches[index]
        except InputError as error:
            return error

    @staticmethod
    def unpack(item: Batch | InputError) -> Batch:
        if isinstance(item, InputError):
            raise item
        return item


@torch.no_grad()
def _validate(network: Network, batches: list[Batch]) -> tuple[float, float]:
    """The mean loss and error. Each batch counts alike, so that short windows, many to a batch, do not dominate."""
    losses, means = [], []
    for batch in batches:
        loss, found = network.loss(batch)
        vectors = found.double().cpu().numpy()
        rows = np.isfinite(vectors).all(axis=1) & ~np.isnan(batch.directions).all(axis=(1, 2))
        errors = np.nanmin(Ambiguity(batch.mics).errors(unit(vectors[rows, None]), batch.directions[rows])[0], axis=1)
        losses.append(loss.item())
        means += [errors.mean()] if len(errors) else []
    return float(np.mean(losses)), float(np.mean(means))
