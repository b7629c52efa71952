"""How the weights are updated, as a function of how far training has come."""

import math

import torch

from bltools.models.network import Network, Regimen


class Optimiser:
    """The paper's Adam with exponential decay; or else Muon for the inner matrices and Adam for the rest.

    Muon orthogonalises each matrix's momentum. torch's own does that in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, network: Network, regimen: Regimen) -> None:
        self.regimen, self.parameters = regimen, list(network.parameters())
        inner = [p for p in self.parameters if p.ndim > 1 and min(len(p), p[0].numel()) >= 16]
        self.momenta = {} if regimen.is_published else {p: torch.zeros_like(p) for p in inner}
        self.adam = torch.optim.Adam([p for p in self.parameters if p not in self.momenta], fused=True)

    def rate(self, progress: float) -> float:
        if self.regimen.is_published:
            return self.regimen.learning_rate * 1e-3**progress
        return self.regimen.learning_rate * min(0.05 + progress / 0.01, 1, 0.01 + (1 - progress) / 0.8)

    def step(self, loss: torch.Tensor, progress: float) -> None:
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward()
        rate = self.adam.param_groups[0]["lr"] = self.rate(progress)
        if not self.regimen.is_published:
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam.step()
        with torch.no_grad():
            for parameter, momentum in self.momenta.items():
                assert parameter.grad is not None
                update = parameter.grad.lerp(momentum.lerp_(parameter.grad, 0.05), 0.95).flatten(1)
                scale = math.sqrt(max(1, update.shape[0] / update.shape[1]))
                parameter.mul_(1 - 0.03 * rate).sub_(_orthogonal(update).view(parameter.shape), alpha=rate * scale)


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which take all singular values near one."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if is_tall else x).contiguous()
