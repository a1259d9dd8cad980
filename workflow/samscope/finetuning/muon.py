"""Muon (Jordan and others, 2024), with which a small network needs about half of Adam's steps."""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_FILTER_RATE, _ADAM_RATE = 0.025, 0.01
# Of the quintic that drives a matrix's singular values towards 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


def schedule(step: int, steps: int) -> float:
    """Return the share of the full learning rate: a short rise, a plateau, and a long fall."""
    return min((step + 1) / 10, 1, (1 - step / steps) / 0.7)


class Muon:
    """An optimiser that moves filters along their orthogonalised momentum, and the rest by Adam.

    torch's own takes no convolutions, and works in bf16, which many CPUs only emulate.
    """

    def __init__(self, network: nn.Module) -> None:
        self._momenta = {
            each: torch.zeros_like(each)
            for each in network.parameters()
            if each.ndim > 1 and len(each) > 1
        }
        others = [each for each in network.parameters() if each not in self._momenta]
        self._adam = torch.optim.Adam(others, fused=True)

    @torch.no_grad()
    def step(self, share: float) -> None:
        self._adam.param_groups[0]["lr"] = share * _ADAM_RATE
        self._adam.step()
        for filters, momentum in self._momenta.items():
            assert filters.grad is not None
            momentum.lerp_(filters.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(filters.grad.lerp(momentum, _MOMENTUM).flatten(1))
            filters.sub_(direction.view(filters.shape), alpha=share * _FILTER_RATE)


def _orthogonalised(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = _LINEAR * matrix + (_CUBIC * gram + _QUINTIC * gram @ gram) @ matrix
    return matrix
