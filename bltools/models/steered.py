"""A network for any array. It never sees a channel: it only decides how far to trust each time-frequency bin.

Each bin's microphone vector is whitened in three ways, called views. The network weighs the bins, and each
frequency's weighted covariance is steered to every direction. Two passes over a coarse grid and one over a patch
around their answer each see how well every bin agrees with the pass before. Geometry enters only by steering.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bltools.errors import InputError
from bltools.geometry.arrays import describe
from bltools.geometry.directions import unit
from bltools.localize.estimator import Estimates
from bltools.models.network import Batch, Network, Regimen
from bltools.models.steering import LOADINGS, Steering

FRAME_SECONDS, SHORT_FRAME_SECONDS = 0.016, 0.008
SHORT_WINDOW = 0.055
"""A shorter window gets the short frames, which catch a pitch pulse before its echoes, and more overlap."""

LOWEST, HIGHEST = 125, 7600
GROUP = 4
"""The context network takes so many bins as one."""

VIEWS = len(LOADINGS)
FEATURES, FACTS = 12, 10
MOST_MICS = 32
LONGEST_SECONDS = 1.0
BATCH_SECONDS = 3
CLOSE = 10.0
"""Confidence is the probability of an error of at most so many degrees."""


@dataclass(frozen=True)
class Bins:
    outers: torch.Tensor  # (bins, windows, mics², frames): x xᴴ
    scales: torch.Tensor  # (bins, windows, views, frames): 1 / xᴴ W x


@dataclass(frozen=True)
class Answer:
    logits: list[torch.Tensor]  # for each coarse pass, (windows, grid)
    start: torch.Tensor  # (windows, 3), the best of the grid
    direction: torch.Tensor  # (windows, 3)
    confidence: torch.Tensor  # (windows,), a logit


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
        z = z.add_(self.over_time(y.mean(dim=2, keepdim=True))).add_(self.over_bins(y.mean(dim=1, keepdim=True)))
        return self.bins(z.relu_().permute(0, 3, 1, 2)).permute(0, 2, 3, 1).add_(x)


class Pass(nn.Module):
    """Weighs each bin in each view, from what it is, its context, and its agreement with the answer so far."""

    def __init__(self, width: int, detail: int, dilations: tuple[int, ...]) -> None:
        super().__init__()
        self.agreement = nn.Linear(2 * VIEWS, detail)
        self.down, self.up = nn.Linear(GROUP * detail, width), nn.Linear(width, GROUP * detail)
        self.blocks = nn.Sequential(*(Block(width, dilation) for dilation in dilations))
        self.hidden, self.out = nn.Linear(detail, detail), nn.Linear(detail, 2 * VIEWS)
        self.out.bias.data = torch.tensor([-3.0] * VIEWS + [-5.0] * VIEWS)
        self.floor = nn.Parameter(torch.full((VIEWS, 1), -3.0))

    def forward(
        self, fine: torch.Tensor, context: torch.Tensor | float, bins: Bins, steering: Steering, belief: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """`fine` is (windows, groups, frames, GROUP, detail). Gives it and `context` anew, and what to scan."""
        agreement = _grouped((steering.expected(belief) @ bins.outers * bins.scales).clamp(0, 1))
        fine = self.agreement(torch.cat([agreement, -0.5 * torch.log(1.003 - agreement)], dim=-1)).add_(fine)
        context = self.blocks(context + self.down(fine.relu().flatten(3)))
        fine = self.up(context).unflatten(3, (GROUP, -1)).add_(fine)
        # A bin can count against a direction too: an echo's covariance is then taken off that of an onset.
        weights = _ungrouped(functional.softplus(self.out(self.hidden(fine.relu()).relu_())))
        plus, minus = weights.chunk(2, dim=2)
        total = (plus + minus).sum(dim=3, keepdim=True) + 1e-6
        # aᴴ Q a / aᴴ W a is then a floor, plus one, less the weighted mean of the bins' squared cosines with a.
        covariances = steering.whiten(((plus - minus) * (bins.scales / total)) @ bins.outers.transpose(2, 3))
        misfit = ((1.004 + self.floor.exp()) * steering.whitening.flatten(2))[:, None] - covariances
        return fine, context, misfit, total[..., 0] / weights.shape[3] ** 0.5


class Steered(Network):
    suits_any_array = True

    def __init__(self, *, width: int = 48, detail: int = 16) -> None:
        super().__init__()
        self.config = {"width": width, "detail": detail}
        self.features, self.facts = nn.Linear(FEATURES, detail), nn.Linear(FACTS, detail)
        self.passes = nn.ModuleList(Pass(width, detail, dilations) for dilations in ((1, 2), (1,), (3,)))
        self.prior = nn.Parameter(torch.zeros(3, 8))
        self.judge = nn.Sequential(nn.Linear(width + FACTS + 8, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, spectra: torch.Tensor, steering: Steering) -> Answer:
        """From complex spectra (bins, mics, windows, frames) of about unit power."""
        with torch.no_grad():
            bins, features = _describe(spectra, steering)
            sizes = steering.facts.new_tensor([math.log(spectra.shape[3] / 12), 2 * math.log(steering.spacing / 90)])
            facts = torch.cat([steering.facts, sizes.expand(len(spectra), -1)], dim=1)
        fine = self.features(features) + self.facts(facts).unflatten(0, (-1, 1, GROUP))
        orders = torch.arange(self.prior.shape[1], device=spectra.device)
        prior = torch.cos(torch.asin(steering.height.clamp(max=1))[:, None] * 2 * orders) @ self.prior[steering.kind]

        context, logits = 0.0, []
        belief = torch.full_like(prior, 1 / len(prior))[None]
        *coarse, last = self.passes
        for step in coarse:
            fine, context, misfit, weights = step(fine, context, bins, steering, belief)
            logits.append(steering.scan(misfit, weights) + prior)
            belief = logits[-1].detach().softmax(dim=1)

        # The direction with the least expected error, which is not always the likeliest one.
        best = (belief @ steering.regret).argmin(dim=1)
        start = steering.grid[best]
        nearby = belief * torch.exp(-((steering.apart[best] / 15) ** 2)) + 1e-9 * (steering.apart[best] < 1)
        patch = steering.patch(functional.normalize(nearby @ steering.grid))
        fine, context, misfit, weights = last(fine, context, bins, steering, nearby / nearby.sum(1, True))
        local = steering.scan_own(patch, misfit, weights).softmax(dim=1)
        direction = functional.normalize((local[:, None] @ patch)[:, 0])

        with torch.no_grad():
            masses = [(belief * (steering.regret[best] < degrees)).sum(dim=1) for degrees in (8, 15, 30, 60)]
            spreads = [(belief * steering.regret[best]).sum(dim=1).add(1).log(), torch.special.entr(local).sum(dim=1)]
            shape = [direction[:, 2].abs(), (direction - start).norm(dim=1) * 5]
            summary = torch.stack([*(torch.logit(mass, 1e-4) / 3 for mass in masses), *spreads, *shape], dim=1)
        pooled = functional.layer_norm(context.mean(dim=(1, 2)), context.shape[3:])
        confidence = self.judge(torch.cat([pooled, facts.mean(dim=0).expand(len(pooled), -1), summary], dim=1))
        return Answer(logits, start, direction, confidence[:, 0])

    def regimen(self, sample_rate: int, longest: int | None) -> Regimen:
        shapes = [(48, 0.02), (12, 0.25), (48, 0.024), (12, 0.25), (32, 0.04), (12, 0.25), (24, 0.07), (16, 0.13)]
        sized = [(count, round(seconds * sample_rate)) for count, seconds in (*shapes, (6, 0.5), (4, 1.0))]
        fitting = tuple((count, min(samples, longest or samples)) for count, samples in sized)
        return Regimen(fitting, steps=1000, learning_rate=0.006, sourceless=0.06)

    def loss(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        estimator = self.estimator(batch.mics, batch.sample_rate, batch.audio.shape[2])
        steering, ambiguity = estimator.steering, estimator.steering.ambiguity
        answer = self(estimator.spectra(batch.audio), steering)
        has_source = self.tensor(~np.isnan(batch.directions[:, 0]))
        folded = ambiguity.fold(np.nan_to_num(batch.directions, nan=3**-0.5))
        truth = self.tensor(folded)

        blur = math.radians(2.5 if steering.is_line else 5.5)
        target = ((truth @ steering.grid.T - 1) / blur**2 * has_source[:, None]).softmax(dim=1)
        coarse = sum(w * functional.cross_entropy(z, target) for w, z in zip((0.4, 1), answer.logits, strict=True))
        # The patch is judged in degrees, azimuth first. Where it cannot reach the truth, the error saturates.
        error = (answer.direction - truth).square().sum(dim=1).add(1e-6).sqrt()
        if not steering.is_line:
            level = [functional.normalize(v[:, :2], eps=0.3) for v in (answer.direction, truth)]
            error = (level[0] - level[1]).square().sum(dim=1).add(1e-6).sqrt() + 0.2 * error
        local = (torch.log1p(torch.rad2deg(error) / 2) * has_source).mean()
        is_close = ambiguity.errors(answer.direction.detach().double().cpu().numpy(), folded)[0] <= CLOSE
        judged = functional.binary_cross_entropy_with_logits(answer.confidence, self.tensor(is_close) * has_source)
        return coarse + 1.5 * local + 0.5 * judged, answer.direction

    def estimator(self, mics: np.ndarray, sample_rate: int, samples: int) -> "SteeredEstimator":
        if len(mics) > MOST_MICS:
            raise InputError(f"the array has {describe(mics)}; choose at most {MOST_MICS} of them, or use bl baseline")
        if samples < round(FRAME_SECONDS * sample_rate):
            raise InputError(f"this model needs windows of at least {FRAME_SECONDS:g} s")
        return SteeredEstimator(self, mics, sample_rate, samples < SHORT_WINDOW * sample_rate)


def _grouped(values: torch.Tensor) -> torch.Tensor:
    """(windows, groups, frames, GROUP, channels) from (bins, windows, channels, frames)."""
    return values.unflatten(0, (-1, GROUP)).permute(2, 0, 4, 1, 3).contiguous()


def _ungrouped(values: torch.Tensor) -> torch.Tensor:
    return values.permute(1, 3, 0, 4, 2).contiguous().flatten(0, 1)


def _describe(spectra: torch.Tensor, steering: Steering) -> tuple[Bins, torch.Tensor]:
    """The bins, and those of their features that do not depend on the channels' order."""
    mics = spectra.shape[1]
    real, imaginary = spectra.real.contiguous(), spectra.imag.contiguous()
    squares = real.square() + imaginary.square()
    powers, likeness = [], []
    for view in range(VIEWS):
        w_real, w_imaginary = ((steering.whitening[:, view] @ x.flatten(2)).view_as(x) for x in (real, imaginary))
        power = (w_real * real).addcmul_(w_imaginary, imaginary).sum(dim=1).clamp(min=1e-9)
        powers.append(power)
        for axis in (-1, 0):  # the squared cosine with the frame before, and with the bin below
            other_real, other_imaginary = real.roll(1, axis), imaginary.roll(1, axis)
            along = (w_real * other_real).addcmul_(w_imaginary, other_imaginary).sum(dim=1)
            across = (w_real * other_imaginary).addcmul_(w_imaginary, other_real, value=-1).sum(dim=1)
            cosine = ((along.square() + across.square()) / power / power.roll(1, axis)).clamp(max=1)
            cosine.select(axis, 0).zero_()
            likeness.append(-0.5 * torch.log(1.01 - cosine))

    plain = (powers[0] / mics).log()
    features = [
        plain / 4 + 0.5,
        (plain - plain.mean(dim=2, keepdim=True)) / 2,
        (plain - plain.mean(dim=(0, 2), keepdim=True)) / 3,
        *((power / powers[0]).log() for power in powers[1:]),
        -0.4 * torch.log(1.002 - squares.sqrt().sum(dim=1).square() / (mics * powers[0])) - 1,  # equal magnitudes
        *likeness,
    ]
    outers = ((real + imaginary)[:, :, None] * real[:, None]).addcmul_(
        (imaginary - real)[:, :, None], imaginary[:, None]
    )
    outers = outers.flatten(1, 2).transpose(1, 2).contiguous()
    return Bins(outers, 1 / torch.stack(powers, dim=2)), _grouped(torch.stack(features, dim=2))


class SteeredEstimator:
    """The evidence is (windows, stretches, 4): a direction and a confidence for each second or less."""

    def __init__(self, network: Steered, mics: np.ndarray, sample_rate: int, is_short: bool) -> None:
        self.network, self.sample_rate = network, sample_rate
        # Frames last the same time at any rate, so the bins are the same and nothing is resampled.
        seconds = SHORT_FRAME_SECONDS if is_short else FRAME_SECONDS
        self.size = 2 * round(seconds * sample_rate / 2)
        self.hop = self.size * (0.3 if is_short else 0.5)
        first, top = round(LOWEST * seconds), min(HIGHEST, 0.49 * sample_rate)
        self.bins = slice(first, first + int(top * seconds + 1 - first) // GROUP * GROUP)
        frequencies = np.arange(self.bins.start, self.bins.stop) * sample_rate / self.size
        self.steering = Steering(mics, frequencies, network.prior.device)
        self.taper = network.tensor(np.sin(np.pi * (np.arange(self.size) + 0.5) / self.size))

    def spectra(self, windows: np.ndarray) -> torch.Tensor:
        """(bins, mics, windows, frames), from frames spread evenly from a window's first sample to its last."""
        spare = max(0, windows.shape[2] - self.size)
        starts = np.linspace(0, spare, max(3, round(spare / self.hop) + 1)).round().astype(int)
        frames = self.network.tensor(windows).unfold(2, self.size, 1)[:, :, starts]
        spectra = torch.fft.rfft((frames - frames.mean(dim=3, keepdim=True)) * self.taper)
        spectra = spectra[..., self.bins]
        scale = torch.view_as_real(spectra).square().mean(dim=(1, 2, 3, 4)).sqrt().clamp(min=1e-18)
        return (spectra / scale[:, None, None, None]).permute(3, 1, 0, 2)

    @torch.inference_mode()
    def gather(self, windows: np.ndarray) -> np.ndarray:
        count = math.ceil(windows.shape[2] / (1.1 * LONGEST_SECONDS * self.sample_rate))
        size = windows.shape[2] // count
        stretches = windows[..., : count * size].reshape(*windows.shape[:2], count, size).swapaxes(1, 2)
        flat, found = stretches.reshape(-1, windows.shape[1], size), []
        step = max(1, round((64 if self.taper.is_cuda else BATCH_SECONDS) * self.sample_rate / (size + 4 * self.size)))
        for start in range(0, len(flat), step):
            answer = self.network(self.spectra(flat[start : start + step]), self.steering)
            found.append(torch.cat([answer.direction, answer.confidence.sigmoid()[:, None]], dim=1))
        return torch.cat(found).double().cpu().numpy().reshape(len(windows), count, 4)

    def merge(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.concatenate([first, second], axis=1)

    def decide(self, evidence: np.ndarray) -> Estimates:
        """The mean of the stretches that agree with the best supported one, the surer with more weight."""
        directions, confidence = evidence[..., :3], evidence[..., 3]
        weights = confidence**2 / (1.05 - confidence) + 1e-12
        surest = np.argsort(-weights, axis=1)[:, :200, None]
        agree = np.take_along_axis(directions, surest, axis=1) @ directions.swapaxes(1, 2) > np.cos(np.radians(15))
        support = agree * weights[:, None]
        kept = support[np.arange(len(support)), support.sum(axis=2).argmax(axis=1)]
        direction = unit((kept[..., None] * directions).sum(axis=1, keepdims=True))
        confidence = (kept * confidence).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        return Estimates(*self.steering.ambiguity.report(direction, with_elevation=True), confidence)
