"""A network for any array. It never sees a channel: it only decides how far to trust each time-frequency bin.

Each bin's microphone vector is whitened in three ways, called views. The network weighs the bins, and each
frequency's weighted covariance is steered to every direction. Two passes over a coarse grid and one over a patch
around their answer each see how well every bin agrees with the pass before. The first sees instead how well it agrees
with the sources that are known already, so that the network finds one more each time it runs.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bltools.errors import InputError
from bltools.geometry import arrays
from bltools.geometry.directions import unit
from bltools.localize.estimator import Sources
from bltools.models.batches import Batch, Regimen
from bltools.models.network import Network, half_precision, mean
from bltools.models.spectra import FEATURES, FRAME_SECONDS, GROUP, Spectra, describe, stretched
from bltools.models.steered_estimator import Answer, Heard, SteeredEstimator
from bltools.models.steering import FACTS, HARMONICS, VIEWS, Steering, scan, whiten

MOST_MICS = 32
HINTS = 4
CLOSE = 10.0
"""Confidence is the probability of an error of at most so many degrees."""


class Block(nn.Module):
    """Mixes (windows, groups, frames, channels) over nearby bins and frames, and with the means over each."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.time = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.over_time, self.over_bins = (nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False))
        self.bins = nn.Conv2d(width, width, (3, 1), padding=(1, 0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.norm(x)
        z = self.time(y.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        z = (z + self.over_time(mean(y, 2))).add_(self.over_bins(mean(y, 1)))
        return self.bins(z.relu_().permute(0, 3, 1, 2)).permute(0, 2, 3, 1) + x


class Pass(nn.Module):
    """Weighs each bin in each view, from what it is, its context, and its agreement with two probes."""

    def __init__(self, width: int, detail: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.agreement, self.closeness = nn.Linear(4 * VIEWS, detail), nn.Linear(4 * VIEWS, detail, bias=False)
        self.hints = nn.Linear(HINTS, width)
        self.down, self.up = nn.Linear(GROUP * detail, width), nn.Linear(width, GROUP * detail)
        self.blocks = nn.Sequential(*(Block(width, dilation) for dilation in dilations))
        self.hidden, self.out = nn.Linear(detail, detail), nn.Linear(detail, 4 * VIEWS)
        self.out.bias.data = torch.tensor([-4.0] * 2 * VIEWS + [-6.0] * 2 * VIEWS)
        self.floor = nn.Parameter(torch.full((VIEWS, 1), -3.0))
        self.prior = nn.Linear(width, HARMONICS)
        self.prior.weight.data.zero_()

    def forward(
        self, heard: Heard, fine: torch.Tensor, context: torch.Tensor, probed: torch.Tensor, hints: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        """`fine` is (windows, groups, frames, GROUP, detail). Gives it and `context` anew, then what to scan."""
        scales, whitening = heard.scales, heard.steering.whitening
        agreement = _grouped(probed.unflatten(2, (2, VIEWS)).mul_(scales[:, :, None]).flatten(2, 3).clamp_(0, 1))
        with half_precision(self):
            fine = (fine + self.agreement(agreement)).add_(self.closeness(stretched(agreement)))
            context = self.blocks((self.down(fine.relu().flatten(3)) + self.hints(hints)[:, None, None]).add_(context))
            fine = fine + self.up(context).unflatten(3, (GROUP, -1))
            out = self.out(self.hidden(fine.relu()).relu())
            pooled = mean(mean(context, 2), 1).flatten(1).float()
        # A bin can count against a direction too: an echo's covariance is then taken off that of an onset.
        weights = _ungrouped(out.sigmoid().float()).unflatten(2, (2, VIEWS))
        total = weights.sum(dim=4).sum(dim=2) + 1e-7
        covariances = (torch.sub(*weights.unbind(dim=2)) * scales) @ heard.outers.transpose(2, 3) / total[..., None]
        # aᴴ Q a / aᴴ W a is then a floor, plus one, less the weighted mean of the bins' squared cosines with a.
        misfit = ((1.004 + self.floor.exp()) * whitening.flatten(2))[:, None] - whiten(whitening, covariances)
        return (
            fine,
            context,
            functional.layer_norm(pooled, pooled.shape[1:]),
            misfit,
            total * 4 / scales.shape[3] ** 0.5,
        )


@dataclass(frozen=True)
class Belief:
    """What a pass over the grid found, for each window."""

    centre: torch.Tensor
    rival: torch.Tensor  # the likeliest direction that is well away from the centre
    hints: torch.Tensor
    summary: torch.Tensor


class Steered(Network):
    suits_any_array = True
    most_sources = 4

    def __init__(self, *, width: int = 64, detail: int = 24) -> None:
        super().__init__()
        self.config = {"width": width, "detail": detail}
        self.features, self.facts = nn.Linear(2 * FEATURES, detail), nn.Linear(FACTS + 1, detail)
        self.passes = nn.ModuleList(Pass(width, detail, dilations) for dilations in ((1, 2, 4), (1,), (1,)))
        self.judge = nn.Sequential(nn.Linear(2 * width + FACTS + 13, 96), nn.ReLU(), nn.Linear(96, 2))

    def hear(self, spectra: Spectra, windows: torch.Tensor) -> Heard:
        """All that does not depend on the sources which are known."""
        steering = spectra.steering
        with torch.no_grad():
            outers, scales, features = describe(*spectra(windows), steering.whitening)
        facts = functional.pad(steering.facts, (0, 1), value=math.log(outers.shape[3] / 24))
        with half_precision(self):
            fine = self.features(_grouped(features)) + self.facts(facts).unflatten(0, (-1, 1, GROUP))
        return Heard(steering, outers, scales, fine, facts.mean(dim=0))

    def forward(self, heard: Heard, known: torch.Tensor) -> Answer:
        """One more source than the `known` (windows, sources, 3), which are zero where there are fewer."""
        steering, outers, fine, is_known = heard.steering, heard.outers, heard.fine, known.abs().sum(dim=2) > 0
        probed = functional.pad(steering.anywhere @ outers, (0, 0, 0, VIEWS))
        taken = torch.zeros(1, device=known.device)
        if known.shape[1]:
            each = (steering.probes(known) @ outers).unflatten(2, (-1, VIEWS)) * is_known[..., None, None]
            probed[:, :, VIEWS:] = each.amax(dim=2)
            nearness = torch.exp(-((steering.gap(known[:, :, None], steering.grid) / 8) ** 2))
            taken = 12 * (nearness * is_known[..., None]).amax(dim=1)
        count = (is_known.sum(dim=1, keepdim=True) > torch.arange(HINTS, device=known.device)).float()
        hints, context = count, fine.new_zeros(())

        logits, pools, harmonics = [], [], steering.harmonics(steering.grid)
        *coarse, last = cast(list[Pass], self.passes)
        for step in coarse:
            fine, context, pooled, misfit, weights = step(heard, fine, context, probed, hints)
            prior = step.prior(pooled) @ harmonics.T - taken
            logits.append(scan(misfit, weights, steering.table, steering.log_gains) + prior)
            pools.append(pooled)
            belief = _belief(logits[-1].detach().softmax(dim=1), steering)
            probed, hints = steering.probes(torch.stack([belief.centre, belief.rival], dim=1)) @ outers, belief.hints

        patch = steering.patch(belief.centre)
        fine, context, pooled, misfit, weights = last(heard, fine, context, probed, hints)
        prior = (steering.harmonics(patch) @ last.prior(pooled)[..., None])[..., 0]
        local = (steering.scan_own(patch, misfit, weights) + prior).softmax(dim=1)
        direction = functional.normalize((local[:, None] @ patch)[:, 0])

        with torch.no_grad():
            shape = [-(local * (local + 1e-30).log()).sum(dim=1), (direction - belief.centre).norm(dim=1) * 5]
            summary = torch.cat([belief.summary, torch.stack(shape, dim=1), count], dim=1)
        verdict = self.judge(torch.cat([pools[0], pooled, heard.facts.expand(len(pooled), -1), summary], dim=1))
        return Answer(logits, direction, *verdict.unbind(dim=1))

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        frames, usual, long = (54, 0.023), (18, 0.25), (6, 0.8)
        shapes = [frames, usual, long, frames, usual, (30, 0.045), usual, frames, usual, long, (36, 0.09), usual]
        sized = [(count, round(seconds * sample_rate)) for count, seconds in shapes]
        fitting = tuple((count, min(samples, longest or samples)) for count, samples in sized)
        return Regimen(fitting, steps=1000, learning_rate=0.004, sourceless=0.05)

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Some of each window's sources are given away, and any one of the others is a right answer."""
        spectra = Spectra(batch.mics, batch.sample_rate, batch.audio.shape[2], self.device)
        steering, ambiguity = spectra.steering, spectra.steering.ambiguity
        folded = ambiguity.fold(np.nan_to_num(batch.directions, nan=3**-0.5))
        given, is_wanted = _give_away(batch, folded, steering)
        answer = self(self.hear(spectra, self.tensor(batch.audio)), self.tensor(given))
        truth, wanted = self.tensor(folded), self.tensor(is_wanted)
        has_source, barred = wanted.amax(dim=1), 1e4 * (1 - wanted)

        blur = math.radians(2.5 if steering.is_line else 5.5)
        target = ((truth @ steering.grid.T - 1) / blur**2).softmax(dim=2)
        coarse = truth.new_zeros(())
        for share, logits in zip((0.4, 1), answer.logits, strict=True):
            chances = logits.log_softmax(dim=1)
            either = ((target @ chances[..., None])[..., 0] - barred).logsumexp(dim=1)
            coarse = coarse - share * torch.where(has_source > 0, either, 0.3 * chances.mean(dim=1)).mean()
        # The patch is judged in degrees, azimuth first. Where it cannot reach the truth, the error saturates.
        found = answer.direction[:, None]
        error = (found - truth).square().sum(dim=2).add(1e-6).sqrt()
        if not steering.is_line:
            level = [functional.normalize(v[..., :2], dim=2, eps=0.3) for v in (found, truth)]
            error = (level[0] - level[1]).square().sum(dim=2).add(1e-6).sqrt() + 0.2 * error
        local = (torch.log1p(torch.rad2deg((error + barred).amin(dim=1)) / 3) * has_source).mean()
        is_close = (ambiguity.errors(found.detach().double().cpu().numpy(), folded)[0] <= CLOSE) & is_wanted
        judged = functional.binary_cross_entropy_with_logits(answer.confidence, self.tensor(is_close.any(axis=1)))
        counted = functional.binary_cross_entropy_with_logits(answer.presence, has_source)
        return coarse + 2 * local + 0.5 * judged + counted, answer.direction / has_source[:, None]

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int, sources: Sources) -> SteeredEstimator:
        if len(mics) > MOST_MICS:
            described = arrays.describe(mics)
            raise InputError(f"the array has {described}; choose at most {MOST_MICS} of them, or use bl baseline")
        if samples < round(FRAME_SECONDS * sample_rate):
            raise InputError(f"this model needs windows of at least {FRAME_SECONDS:g} s")
        return SteeredEstimator(self, Spectra(mics, sample_rate, samples, self.device), sample_rate, sources)


def _belief(chances: torch.Tensor, steering: Steering) -> Belief:
    # The direction with the least expected error, which is not always the likeliest one.
    best = (chances @ steering.regret).argmin(dim=1)
    apart, regret = steering.apart[best], steering.regret[best]
    nearby = chances * torch.exp(-((apart / 15) ** 2)) + 1e-9 * (apart < 1)
    centre = functional.normalize(nearby @ steering.grid)
    other = ((chances + 1e-30) * (regret > 25)).argmax(dim=1)
    masses = [(chances * (regret < degrees)).sum(dim=1) for degrees in (8, 15, 30, 60)]
    odds = [torch.logit(mass, 1e-4) / 3 for mass in masses]
    height, spread = (centre @ steering.up).abs(), (chances * regret).sum(dim=1).add(1).log()
    hints = torch.stack([odds[0], odds[2], height, steering.apart[best, other] / 60], dim=1)
    return Belief(centre, steering.grid[other], hints, torch.stack([*odds, spread, height], dim=1))


def _give_away(batch: Batch, folded: np.ndarray, steering: Steering) -> tuple[np.ndarray, np.ndarray]:
    """Directions to tell the network, as wrong as its own answers might be, and which sources are left to find."""
    generator, is_source = np.random.default_rng(batch.key), ~np.isnan(batch.directions[..., 0])
    count = is_source.sum(axis=1)
    told = generator.integers(count + 1) * ((count > 1) | (generator.random(len(count)) < 0.35))
    is_given = is_source & (is_source.cumsum(axis=1) <= told[:, None])
    blur = np.radians(5) * generator.random((*is_source.shape, 1)) ** 2 * [1, 1, 3]
    given = steering.ambiguity.fold(unit(folded + blur * generator.standard_normal(folded.shape)))
    truth = steering.grid.new_tensor(folded)
    is_hidden = ((steering.gap(truth[:, :, None], truth[:, None]).cpu().numpy() < CLOSE) & is_given[:, None]).any(
        axis=2
    )
    return (given * is_given[..., None])[:, is_given.any(axis=0)], is_source & ~is_hidden


def _grouped(values: torch.Tensor) -> torch.Tensor:
    """(windows, groups, frames, GROUP, channels × 2) from (bins, windows, channels, 2 × frames)."""
    return (
        values.view(-1, GROUP, values.shape[1], 2 * values.shape[2], values.shape[3] // 2)
        .permute(2, 0, 4, 1, 3)
        .contiguous()
    )


def _ungrouped(values: torch.Tensor) -> torch.Tensor:
    windows, _, frames, _, channels = values.shape
    return values.permute(1, 3, 0, 4, 2).contiguous().view(-1, windows, channels // 2, 2 * frames)
