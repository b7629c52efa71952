"""Teaching a network directions: one step, and validation."""

import itertools
import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
import torch

from bltools.geometry.ambiguity import Ambiguity
from bltools.geometry.directions import unit
from bltools.models.batches import Batch, Batches
from bltools.models.network import Network, reseed
from bltools.models.optimiser import Optimiser
from bltools.models.team import Team
from bltools.models.training import Limits
from bltools.parallel import process_map

VALIDATION_WINDOWS = 1200


class Supervised:
    remedy = "look for huge samples in the clips, or try another --seed"

    def __init__(self, network: Network, training: Batches, limits: Limits, workers: int, team: Team) -> None:
        self.module: torch.nn.Module = network
        self.network, self.training, self.workers, self.team = network, training, workers, team
        self.optimiser = Optimiser(network, training.regimen)
        self.loss = team.shared(network, lambda batch: network.loss(batch)[0])
        self.state = [*network.state_dict().values(), *self.optimiser.state]
        shapes, validation = training.regimen.shapes, replace(training, split="validation", rank=0)
        # A short run must not spend most of its time on validation.
        windows = min(VALIDATION_WINDOWS, limits.steps * shapes[0][0] / 8, limits.seconds * 4)
        rounds = math.ceil(windows / sum(count for count, _ in shapes))
        self.held_out = [validation[index] for index in range(rounds * len(shapes))]
        self.patience = 3 * len(self.held_out)

    def batches(self, first: int) -> Generator[Batch, None, None]:
        return process_map(self.training.__getitem__, itertools.count(first), self.workers)

    def step(self, batch: Batch, progress: float) -> float:
        reseed(batch.key, self.network.device)
        with self.team.together():
            loss = self.loss(batch)
            self.optimiser.step(loss, progress)
        return loss.item()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Each batch counts alike, so that short windows, many to a batch, do not dominate."""
        losses, means = [], []
        self.network.eval()
        for batch in self.held_out:
            loss, found = self.network.loss(batch)
            vectors = found.double().cpu().numpy()
            rows = np.isfinite(vectors).all(axis=1) & ~np.isnan(batch.directions).all(axis=(1, 2))
            errors = Ambiguity(batch.mics).errors(unit(vectors[rows, None]), batch.directions[rows])[0]
            losses.append(loss.item())
            means += [np.nanmin(errors, axis=1).mean()] if len(errors) else []
        self.network.train()
        return {"validation_loss": float(np.mean(losses)), "validation_error": float(np.mean(means or [math.nan]))}
