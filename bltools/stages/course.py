"""A run of training and its files: the checkpoint that it goes on from, those that it leaves, and its result."""

import glob
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from bltools.chance import settle_seed
from bltools.errors import InputError
from bltools.interrupts import deferred
from bltools.models.team import Team
from bltools.models.training import Limits, Status, Trainee, fit, weights_of
from bltools.storage.files import Location, Model
from bltools.storage.loading import load_model
from bltools.storage.output import Output, newest_first

log = logging.getLogger(__name__)

MAY_CHANGE = ("steps", "max_time", "processes")
"""A run can go on with other values of these, though not to the weights that it would have reached."""


class Course:
    def __init__(self, output: Location | Output | None, resume: bool, team: Team) -> None:
        self.target, self.team = None if output is None else Output.at(output), team
        self.path = self.target.path if self.target and self.target.is_file else None
        if resume and not self.path:
            raise InputError("--resume needs the model file that was to be written, as in -o model.h5")
        self.earlier = team.leaders(self._latest) if resume else None
        self.spare_seed = self.earlier.header.latest("seed") if self.earlier else team.leaders(settle_seed)
        """For when neither the user nor a scene gives one."""

    def stops(self, steps: int | None, max_time: float | None) -> tuple[int | None, float | None]:
        """Those that were given, or else the checkpoint's."""
        if self.earlier and self.earlier.state and steps is None and max_time is None:
            return self.earlier.header.latest("steps"), self.earlier.header.latest("max_time")
        return steps, max_time

    def run(self, blank: Model, make: Callable[[], Trainee], limits: Limits, report: Callable[[Status], None]) -> Model:
        """Train `blank`, a model with no weights yet."""
        began, earlier, target = time.monotonic(), self.earlier, self.target if self.team.leads else None
        changes = self._changes(blank, earlier) if earlier else {}
        conflicts = [change for name, change in changes.items() if name not in MAY_CHANGE]
        if earlier and earlier.state and conflicts:
            name = earlier.header.name
            raise InputError(f"cannot resume {name}: {conflicts[0]}; repeat that command, or leave out --resume")
        if earlier and not earlier.state:
            has_limits = blank.header.latest("steps") or blank.header.latest("max_time")
            if not (changes if has_limits else conflicts):
                self._say("%s is finished already", self.path)
                return earlier
            earlier, target = None, target and replace(target, keep_old=True)  # it is another run's result

        trainee = make()
        status = Status.restore(earlier, trainee) if earlier else Status()
        status.seconds += time.monotonic() - began
        if target:
            target.check(blank.header.inputs, 2 * sum(tensor.nbytes for tensor in trainee.state))
        if earlier:
            self._say("going on from step %d of %s", status.step, "; ".join([earlier.header.name, *changes.values()]))
        checkpoint = Path(earlier.header.name) if earlier else self._checkpoint(secrets.token_hex(2))
        checkpoint = checkpoint if self.team.leads else None

        def result() -> Model:
            curves = {name: np.array(values) for name, values in status.curves.items()}
            return replace(blank, weights=status.weights if curves else weights_of(trainee.module), curves=curves)

        def save() -> None:
            if checkpoint:
                replace(result(), state=status.state(trainee)).save(checkpoint)

        with deferred() if self.path else nullcontext(lambda: False) as must_stop:
            try:
                fit(trainee, status, limits, self.team, must_stop, save, report if self.team.leads else lambda _: None)
                if target:
                    result().save(target)
            except BaseException:
                if checkpoint and checkpoint.exists():
                    log.warning("stopped early; %s has the best weights so far, and --resume goes on", checkpoint)
                raise
            if checkpoint:
                checkpoint.unlink(missing_ok=True)
        return result()

    def _checkpoint(self, token: str) -> Path | None:
        """Each run has its own, since several may be given one output."""
        return self.path and self.path.with_name(f"{self.path.stem}.checkpoint-{token}{self.path.suffix}")

    def _latest(self) -> Model | None:
        """The newest checkpoint; or else the finished model."""
        assert self.path
        pattern = f"{glob.escape(self.path.stem)}.checkpoint-????{glob.escape(self.path.suffix)}"
        for path in newest_first(self.path.parent.glob(pattern)):
            return load_model(path)
        with suppress(InputError, OSError):
            return replace(load_model(self.path), state={})
        log.warning("%s has no checkpoint yet, so training starts at the beginning", self.path)
        return None

    def _changes(self, blank: Model, earlier: Model) -> dict[str, str]:
        changes = blank.header.changes(earlier.header)
        for name, value in blank.config.items():
            if (was := earlier.config.get(name)) != value:
                changes[name] = f"its {name} was {was}, and is now {value}"
        return changes if np.array_equal(blank.seen, earlier.seen) else changes | {"input": "it had other records"}

    def _say(self, message: str, *values: object) -> None:
        if self.team.leads:
            log.warning(message, *values)
