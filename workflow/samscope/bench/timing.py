"""Timing two ways to do one thing."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from samscope.models.devices import float_precision
from samscope.models.weights import Weights


@dataclass(frozen=True)
class Options:
    """The model, device and precision that every stage runs with."""

    model: str
    find_weights: Callable[[str], Weights]
    device: torch.device
    precision: str

    @cached_property
    def weights(self) -> Weights:
        return self.find_weights(self.model)

    @property
    def float_precision(self) -> str:
        """Return the precision of the baselines, and of any network but SAM's encoder."""
        return float_precision(self.precision, self.device)


@dataclass(frozen=True)
class Comparison:
    """One row of the table: our time beside a baseline's.

    `agreement` says how far the two results differ, since speed alone proves nothing.
    """

    stage: str
    baseline: str
    baseline_seconds: float
    seconds: float
    agreement: str


def best_times(*calls: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Return each call's best time. They take turns, so that a noisy spell hits them alike."""
    times = [[_time(call) for call in calls] for _ in range(rounds)]
    return [min(of_call) for of_call in zip(*times, strict=True)]


def _time(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start
