"""The training loop, for any architecture."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from bltools.errors import InputError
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
    steps: int | None,
    seconds: float | None,
    workers: int,
    report: Callable[[Status], None],
) -> Iterator[Result]:
    """Train until either limit is reached, and give the result after each validation."""
    began, result, losses = time.monotonic(), Result(), []
    optimiser = Optimiser(network, training.regimen)
    shapes = training.regimen.shapes
    # A short run must not spend most of its time on validation.
    windows = min(VALIDATION_WINDOWS, (steps or math.inf) * shapes[0][0] / 8, (seconds or math.inf) * 4)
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
        progress = min(1.0, max(step / (steps or math.inf), (elapsed + validating) / (seconds or math.inf)))
        if progress == 1 or (progress >= due and len(losses) >= 3 * len(held_out)):
            held_out_loss, error = _validate(network, held_out)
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
        batches,  # type: ignore[arg-type]
        batch_size=None,
        sampler=range(1 << 62),
        num_workers=workers,
        prefetch_factor=8,
        multiprocessing_context=context,
    )
    return iter(loader)


@torch.no_grad()
def _validate(network: Network, batches: list[Batch]) -> tuple[float, float]:
    """The mean loss and error. Each batch counts alike, so that short windows, many to a batch, do not dominate."""
    losses, means = [], []
    for batch in batches:
        loss, found = network.loss(batch)
        errors = Ambiguity(batch.mics).errors(unit(found.double().cpu().numpy()), batch.directions)[0]
        errors = errors[~np.isnan(batch.directions[:, 0])]
        losses.append(loss.item())
        means += [errors.mean()] if len(errors) else []
    return float(np.mean(losses)), float(np.mean(means))
