"""A paper's headline claim beside our result, and the verdict on it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.papers.published import published_file
from samscope.stats.cells import read_cells
from samscope.stats.estimates import Estimate


@dataclass(frozen=True)
class Claim:
    """`stated` is what the paper's text says, and `published` what its own tables give.

    A claim with no number has `bounds` instead, between which our interval should lie.
    """

    paper: str
    claim: str
    description: str
    stated: str
    estimate: Estimate
    stand_ins: str
    published: float = math.nan
    bounds: tuple[float, float] | None = None

    @property
    def verdict(self) -> str:
        if self.stand_ins:
            return "not comparable"
        low, high = self.estimate.ci_low, self.estimate.ci_high
        if math.isnan(low):  # A count has no interval, so only an exact match says anything.
            return "reproduced" if self.estimate.value == self.published else "undecided"
        if self.bounds is None:
            if not low <= self.published <= high:
                return "differs"
            return "undecided" if low <= 0 <= high else "reproduced"
        if self.bounds[0] < low and high < self.bounds[1]:
            return "reproduced"
        return "differs" if high <= self.bounds[0] or low >= self.bounds[1] else "undecided"


def stand_ins_of(labels: Collection[str], ours: set[object], papers: set[object]) -> str:
    """Even the paper's own data gives another average, if some of it is left out."""
    return merge_stand_ins(labels) or ("" if ours == papers else "only part of the paper's cells")


def read_published(target: str) -> pd.DataFrame:
    path = published_file(target)
    assert path, f"{target} has no published table."
    return read_cells(path)
