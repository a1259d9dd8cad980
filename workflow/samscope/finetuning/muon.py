"""Muon (Jordan and others, 2024), with which a small network needs about half of Adam's steps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Of the quintic that drives a matrix's singular values towards 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


def schedule(step: int, steps: int) -> float:
    """Return the share of the full learning rate: a short rise, a plateau, and a long fall."""
    return min((step + 1) / 10, 1, (1 - step / steps) / 0.7)


class Muon:
    """An optimiser that moves filters along their orthogonalised momentum, and the rest by Adam.

    Each of the `filters` has its own rate. Those that are also among the `others` are left to
    Muon. torch's own takes no convolutions, and works in bf16, which many CPUs only emulate.
    """

    def __init__(
        self, filters: Mapping[Any, float], others: Sequence[tuple[Iterable[Tensor], float]]
    ) -> None:
        self._rates, self._momenta = filters, {each: torch.zeros_like(each) for each in filters}
        groups = [
            {"params": [each for each in group if each not in filters], "full_rate": rate}
            for group, rate in others
        ]
        self._adam = torch.optim.Adam(groups, fused=True)

    @torch.no_grad()
    def step(self, share: float) -> None:
        """Take a step at this share of the full learning rates."""
        for group in self._adam.param_groups:
            group["lr"] = share * group["full_rate"]
        self._adam.step()
        for filters, momentum in self._momenta.items():
            assert filters.grad is not None
            momentum.lerp_(filters.grad, 1 - _MOMENTUM)
            direction = _orthogonalised(filters.grad.lerp(momentum, _MOMENTUM).flatten(1))
            filters.sub_(direction.view(filters.shape), alpha=share * self._rates[filters])


def _orthogonalised(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = _LINEAR * matrix + (_CUBIC * gram + _QUINTIC * gram @ gram) @ matrix
    return matrix
