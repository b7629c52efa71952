"""How the weights are updated, as a function of how far training has come."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adam import adam

from bltools.models.batches import Regimen
from bltools.models.network import Network, has_bfloat16


class Adam:
    """torch's own update, without its optimiser class, which takes seconds to import a compiler."""

    def __init__(self, parameters: Iterable[torch.Tensor], betas: tuple[float, float] = (0.9, 0.999)) -> None:
        self.parameters, self.betas = list(parameters), betas
        self.means, self.squares = ([torch.zeros_like(p) for p in self.parameters] for _ in range(2))
        self.counts = [p.new_zeros(()) for p in self.parameters]

    @property
    def state(self) -> list[torch.Tensor]:
        return self.means + self.squares + self.counts

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        options: dict[str, Any] = {"beta1": self.betas[0], "beta2": self.betas[1], "lr": rate, "eps": 1e-8}
        options |= {"fused": True, "amsgrad": False, "weight_decay": 0, "maximize": False}
        adam(self.parameters, gradients, self.means, self.squares, [], self.counts, **options)
        for parameter in self.parameters:
            parameter.grad = None


class Optimiser:
    """A paper's Adam with exponential decay; or else Muon for the inner matrices and Adam for the rest.

    Muon orthogonalises each matrix's momentum. torch's own does that in bfloat16 even on CPUs that lack it.
    """

    def __init__(self, network: Network, regimen: Regimen) -> None:
        self.regimen, self.parameters = regimen, list(network.parameters())
        alike: dict[tuple[int, ...], list[torch.nn.Parameter]] = {}
        for parameter in self.parameters:
            is_inner = not regimen.final_rate and parameter.ndim > 1 and len(_wide(parameter)) >= 16
            alike.setdefault(_wide(parameter).shape if is_inner else (), []).append(parameter)
        self.adam = Adam(alike.pop(()))
        self.groups = {shape: (group, group[0].new_zeros(len(group), *shape)) for shape, group in alike.items()}
        """Matrices of one shape, and their momenta."""

    @property
    def state(self) -> list[torch.Tensor]:
        return self.adam.state + [momenta for _, momenta in self.groups.values()]

    def rate(self, progress: float) -> float:
        if self.regimen.final_rate:
            return self.regimen.learning_rate ** (1 - progress) * self.regimen.final_rate**progress
        return self.regimen.learning_rate * min(0.05 + progress / 0.01, 1, 0.01 + (1 - progress) / 0.8)

    def step(self, loss: torch.Tensor, progress: float) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()
        rate = self.rate(progress)
        if not self.regimen.final_rate:
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.step(rate)
        with torch.no_grad():
            for (rows, columns), (parameters, momenta) in self.groups.items():
                gradients = torch.stack([_wide(p.grad) for p in parameters])
                updates = _orthogonal(gradients.lerp(momenta.lerp_(gradients, 0.05), 0.95))
                for parameter, update in zip(parameters, updates, strict=True):
                    update = update if len(parameter) == rows else update.T * math.sqrt(columns / rows)
                    parameter.mul_(1 - 0.03 * rate).sub_(update.reshape(parameter.shape), alpha=rate)


def _wide(tensor: torch.Tensor | None) -> torch.Tensor:
    assert tensor is not None
    matrix = tensor.flatten(1)
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonal(matrices: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which take all singular values near one."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()
