"""The training loop, for whatever is trained: when it validates, when it saves, and when it stops."""

import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from bltools.errors import InputError, within
from bltools.models.team import Team
from bltools.storage.columns import Columns
from bltools.storage.files import Model

VALIDATIONS = 20
CHECKPOINT_SECONDS = 60


class Trainee(Protocol):
    module: torch.nn.Module
    """Its weights are the result."""
    state: list[torch.Tensor]
    """Every tensor that a step changes."""
    patience: int
    """The fewest steps between two validations. With none, the first comes before the first step."""
    remedy: str
    """For a loss that diverges."""

    def batches(self, first: int) -> Generator[Any, None, None]:
        """For the steps from this one on. With `step`, they depend on nothing but the seed and the state."""

    def step(self, batch: Any, progress: float) -> float:
        """Gives the loss."""

    def validate(self) -> dict[str, float]:
        """If there is a `validation_loss`, the weights with the least are kept, and otherwise the latest."""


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
class Status:
    """How far training has come, with the best weights so far."""

    step: int = 0
    seconds: float = 0
    progress: float = 0
    due: float = 1 / VALIDATIONS  # the progress at which to validate next
    validating: float = 0  # the seconds that the last validation took
    loss: float = 0  # summed since then
    curves: dict[str, list[float]] = field(default_factory=dict)
    weights: Columns = field(default_factory=dict)

    @property
    def validated(self) -> int | None:
        """The step of the last validation."""
        return int(self.curves["step"][-1]) if self.curves else None

    def best(self, name: str) -> float:
        """A curve's value for the weights that are kept."""
        losses = self.curves.get("validation_loss")
        return self.curves.get(name, [math.inf])[int(np.argmin(losses)) if losses else -1]

    def state(self, trainee: Trainee) -> Columns:
        numbers = np.array([self.step, self.seconds, self.due, self.validating, self.loss])
        return {"status": numbers} | {f"{k:06d}": x.detach().cpu().numpy() for k, x in enumerate(trainee.state)}

    @classmethod
    def restore(cls, checkpoint: Model, trainee: Trainee) -> "Status":
        arrays = [array for name, array in sorted(checkpoint.state.items()) if name != "status"]
        if [array.shape for array in arrays] != [tuple(tensor.shape) for tensor in trainee.state]:
            raise InputError(f"{checkpoint.header.name} does not fit this network; has its code changed?")
        with torch.no_grad():
            for tensor, array in zip(trainee.state, arrays, strict=True):
                tensor.copy_(torch.from_numpy(array))
        step, seconds, due, validating, loss = checkpoint.state["status"].tolist()
        curves = {name: curve.tolist() for name, curve in checkpoint.curves.items()}
        return cls(int(step), seconds, 0, due, validating, loss, curves, checkpoint.weights)


def weights_of(module: torch.nn.Module) -> Columns:
    return {name: weights.cpu().numpy().copy() for name, weights in module.state_dict().items()}


def fit(
    trainee: Trainee,
    status: Status,
    limits: Limits,
    team: Team,
    must_stop: Callable[[], bool],
    save: Callable[[], None],
    report: Callable[[Status], None],
) -> None:
    """Train on from `status` until a limit is reached. It calls `save` where it can go on from, and when it stops."""
    began, saved, loss = time.monotonic() - status.seconds, time.monotonic(), 0.0
    with closing(trainee.batches(status.step)) as batches:
        while True:
            report(status)
            seconds = (time.monotonic() - began) * team.leads
            loss, status.seconds, stops = team.sums(loss / team.size, seconds, must_stop())
            _check(loss, "loss", trainee, status)
            status.loss += loss
            status.progress = limits.progress(status.step, status.seconds + status.validating) if status.step else 0
            if is_validated := _is_due(status, trainee.patience):
                _validate(trainee, status)
                status.validating = team.sums((time.monotonic() - began - status.seconds) * team.leads)[0]
            if status.progress == 1:
                return
            if stops or is_validated or time.monotonic() > saved + CHECKPOINT_SECONDS:
                save()
                saved = time.monotonic()
            if stops:
                raise KeyboardInterrupt
            try:
                loss = trainee.step(next(batches), status.progress)
            except InputError:  # bad data or a lost process, before any weight has changed
                if status.step:
                    save()
                raise
            status.step += 1


def _is_due(status: Status, patience: int) -> bool:
    if status.validated == status.step:
        return False
    is_time = status.progress >= status.due and status.step - (status.validated or 0) >= patience
    return is_time or status.progress == 1 or not (patience or status.step)


def _validate(trainee: Trainee, status: Status) -> None:
    point = trainee.validate()
    for name, value in point.items():
        _check(value, name.replace("_", " "), trainee, status)
    # The loss decides, since a few wild misses make the mean error too noisy to rank weights by.
    if point.get("validation_loss", -math.inf) < status.best("validation_loss"):
        status.weights = weights_of(trainee.module)
    loss = status.loss / max(1, status.step - (status.validated or 0))
    for name, value in ({"step": status.step, "seconds": status.seconds, "loss": loss} | point).items():
        status.curves.setdefault(name, []).append(value)
    status.loss, status.due = 0, status.progress + 1 / VALIDATIONS


def _check(value: float, name: str, trainee: Trainee, status: Status) -> None:
    if not math.isfinite(value):
        raise InputError(f"training diverged: the {name} became {value} at step {status.step}; {trainee.remedy}")
