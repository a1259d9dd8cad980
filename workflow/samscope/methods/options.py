"""What a method is told besides its object."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from samscope.core.errors import InputError


@dataclass(frozen=True)
class Counts:
    inclusion: int
    exclusion: int

    @classmethod
    def checked(cls, points: Sequence[Any]) -> Self:
        is_pair = np.shape(points) == (2,) and all(isinstance(n, Integral) for n in points)
        if not (is_pair and 1 <= points[0] <= 50 and 0 <= points[1] <= 50):
            raise InputError(
                f"points is {points!r}, but must be 1 to 50 inside and 0 to 50 outside."
            )
        return cls(*map(int, points))

    @property
    def total(self) -> int:
        return self.inclusion + self.exclusion


@dataclass(frozen=True)
class Quirks:
    """Where the code of the Prompting paper's authors departs from their paper."""

    swapped_axes: bool = False
    extra_point: bool = False
    seismic_twice: bool = False


@dataclass(frozen=True)
class Options:
    """`salience` is the saliency network.

    The clicker makes as many clicks as `counts` has points, and goes on while a `goal` IoU is
    unreached. Runs that share a `memo` don't place the same points twice.
    """

    counts: Counts
    seed: int = 0
    quirks: Quirks = field(default_factory=Quirks)
    salience: Any = None
    goal: float = 0
    memo: dict[tuple[object, ...], Any] = field(default_factory=dict)
