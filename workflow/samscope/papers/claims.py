"""A paper's headline claim beside our result, and the verdicts on it."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.papers.artifacts import published_file
from samscope.stats.cells import read_cells
from samscope.stats.estimates import Estimate

Bounds: TypeAlias = tuple[float, float]
POSITIVE, NEGATIVE = (0, math.inf), (-math.inf, 0)
# From worst to best.
_VERDICTS = ("fails", "undecided", "holds")
# On the paper's own data, its figure has as much sampling error as ours. Their variances add.
_BOTH_ERRORS = math.sqrt(2)


@dataclass(frozen=True)
class Control:
    """Another explanation, and the `value` that it gives. A positive `margin` rules it out."""

    name: str
    value: float
    margin: Estimate


@dataclass(frozen=True)
class Claim:
    """`stated` is what the paper's text says, and `published` what its own tables give.

    The claim is true if the `estimate` lies within `bounds`. Where the paper's way to measure it
    is flawed, a `fair` estimate is judged in its place.
    """

    paper: str
    claim: str
    description: str
    stated: str
    estimate: Estimate
    stand_ins: str
    bounds: Bounds
    published: float = math.nan
    fair: Estimate | None = None
    control: Control | None = None

    @property
    def verdict(self) -> str:
        """Whether we get the paper's figure."""
        if self.stand_ins:
            return "not comparable"
        if math.isnan(self.published):
            verdict = judge(self.estimate, self.bounds)
            return {"holds": "reproduced", "fails": "differs"}.get(verdict, verdict)
        value, low, high = self.estimate.value, self.estimate.ci_low, self.estimate.ci_high
        if math.isnan(low):
            return "undecided"
        if not low - value <= (self.published - value) / _BOTH_ERRORS <= high - value:
            return "differs"
        return "reproduced" if judge(self.estimate, self.bounds) == "holds" else "undecided"

    @property
    def judged(self) -> Estimate:
        return self.fair or self.estimate

    @property
    def holds(self) -> str:
        """Whether it is true of this data, the paper's or not."""
        return judge(self.judged, self.bounds)

    @property
    def beyond_control(self) -> str:
        if self.control is None:
            return ""
        return min(self.holds, judge(self.control.margin, POSITIVE), key=_VERDICTS.index)


def judge(estimate: Estimate, bounds: Bounds) -> str:
    if bounds[0] < estimate.ci_low and estimate.ci_high < bounds[1]:
        return "holds"
    return "fails" if estimate.ci_high <= bounds[0] or estimate.ci_low >= bounds[1] else "undecided"


def stand_ins_of(labels: Collection[str], ours: set[object], papers: set[object]) -> str:
    """Even the paper's own data gives another average, if some of it is left out."""
    return merge_stand_ins(labels) or ("" if ours == papers else "only part of the paper's cells")


def read_published(target: str) -> pd.DataFrame:
    path = published_file(target)
    assert path, f"{target} has no published table."
    return read_cells(path)
