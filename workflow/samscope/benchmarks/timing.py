"""Timing two ways to do one thing."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Options:
    model: str
    device: torch.device
    precision: str


@dataclass(frozen=True)
class Comparison:
    """`agreement` says how far the two results differ, since speed alone proves nothing."""

    stage: str
    baseline: str
    baseline_seconds: float
    seconds: float
    agreement: str


def best_times(*calls: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Each call's best time. They take turns, so that a noisy spell hits them alike."""
    times = [[_time(call) for call in calls] for _ in range(rounds)]
    return [min(of_call) for of_call in zip(*times, strict=True)]


def _time(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start
