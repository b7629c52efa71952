"""Training a WaveGAN as a WGAN-GP: one step, and how near its sound has come to the corpus."""

import itertools
from collections.abc import Callable, Generator

import numpy as np
import torch

from bltools.chance import digest
from bltools.models import wavegan
from bltools.models.network import reseed
from bltools.models.optimiser import Adam

CRITIC_STEPS, PENALTY = 5, 10
HELD_OUT = 64

Excerpts = Callable[[str, int, int, int], np.ndarray]
"""(count, samples) from a split, a seed, the count and the samples."""


class Adversarial:
    remedy = "try a larger --width or --batch"
    patience = 0

    def __init__(self, excerpts: Excerpts, width: int, batch: int, seed: int, device: str) -> None:
        self.excerpts, self.batch, self.seed, self.device = excerpts, batch, seed, torch.device(device)
        self.module: torch.nn.Module = wavegan.Generator(width).to(device)
        self.held_out, self.probes = excerpts("validation", seed, HELD_OUT, wavegan.SAMPLES), self._latents(HELD_OUT)
        self.critic = wavegan.Critic(width).to(device)
        self.forger, self.judge = (Adam(n.parameters(), (0.5, 0.9)) for n in (self.module, self.critic))
        self.state = [*self.forger.parameters, *self.judge.parameters, *self.forger.state, *self.judge.state]
        # A narrower network learns faster in proportion, so that a step changes a layer's output as in the paper.
        self.rate = 1e-4 * wavegan.PAPER_WIDTH / width

    def batches(self, first: int) -> Generator[tuple[int, list[np.ndarray]], None, None]:
        for step in itertools.count(first):
            seeds = [digest(self.seed, CRITIC_STEPS * step + turn) for turn in range(CRITIC_STEPS)]
            yield seeds[0], [self.excerpts("train", seed, self.batch, wavegan.SAMPLES) for seed in seeds]

    def step(self, batch: tuple[int, list[np.ndarray]], progress: float) -> float:
        """Gives the critic's estimate of the Wasserstein distance."""
        critic, generator = self.critic, self.module
        reseed(batch[0], self.device)
        for real in batch[1]:
            true = torch.from_numpy(real).to(self.device)
            with torch.no_grad():
                fake = generator(self._latents(len(true)))
            between = true.lerp(fake, torch.rand(len(true), 1, device=self.device)).requires_grad_()
            (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
            distance = torch.sub(*critic(torch.cat([true, fake])).view(2, -1).mean(dim=1))
            (PENALTY * (slope.norm(dim=1) - 1).square().mean() - distance).backward(inputs=self.judge.parameters)
            self.judge.step(self.rate)
        (-critic(generator(self._latents(self.batch))).mean()).backward(inputs=self.forger.parameters)
        self.forger.step(self.rate)
        return distance.item()

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        return {"spectral_distance": spectral_distance(self.held_out, self.module(self.probes).cpu().numpy())}

    def _latents(self, count: int) -> torch.Tensor:
        return 2 * torch.rand(count, wavegan.LATENTS, device=self.device) - 1


def spectral_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Mean decibels between the deciles of each band's level over 32 ms frames, for two sets (sounds, samples)."""

    def deciles(sounds: np.ndarray) -> np.ndarray:
        power = np.abs(np.fft.rfft(sounds.reshape(-1, 512) * np.hanning(512))) ** 2
        bands = np.add.reduceat(power, np.geomspace(3, 220, 16).astype(int), axis=1)
        return np.percentile(10 * np.log10(bands + 1e-6), np.arange(10, 100, 10), axis=0)

    return float(np.abs(deciles(first) - deciles(second)).mean())
