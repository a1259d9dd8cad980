"""The papers' claims beside our results, the verdicts on them, and the scorecard of both."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from samscope.core.stand_ins import GENERATED, merge_stand_ins
from samscope.papers.artifacts import published_file
from samscope.render.grids import Grid, text_grid
from samscope.render.labels import label, number, stand_ins_note
from samscope.render.tables import write_grids
from samscope.stats.estimates import VALUE_COLUMNS, Estimate, read_cells

Bounds: TypeAlias = tuple[float, float]
POSITIVE, NEGATIVE = (0, math.inf), (-math.inf, 0)
# From worst to best.
_VERDICTS = ("fails", "undecided", "holds")
# On the paper's own data, its figure has as much sampling error as ours. Their variances add.
_BOTH_ERRORS = math.sqrt(2)
_TITLES = [
    *("Verdict", "Its text", "Its tables", "Ours", "Measured fairly", "n"),
    *("Control", "Beyond the control"),
]
# A generator can be made to show anything, so its data neither replicates a claim nor refutes it.
_IF_GENERATED = {
    "replicates": "holds on generated data",
    "doesn't replicate": "fails on generated data",
}
VERDICT_MEANINGS = {
    "replicates": "all of our 95% interval lies on the side that the paper claims.",
    "doesn't replicate": "our interval lies on the other side, or it rules out the paper's figure "
    "and shows no clear effect.",
    "holds on generated data": "our interval lies on the paper's side, but the data is generated.",
    "fails on generated data": "our interval contradicts the paper, but the data is generated.",
    "inconclusive": "the data can't tell.",
    "not tested": "this run can't speak to the claim, as when simulated clicks replace people's.",
}
_FIGURES = {"reproduced": ", with the paper's figure", "differs": ", with another figure"}
_FIRST_COLUMNS = ["paper", "claim", *VALUE_COLUMNS, "verdict", "stated", "description"]


@dataclass(frozen=True)
class Control:
    """Another explanation, and the `value` that it gives. A positive `margin` rules it out."""

    name: str
    value: float
    margin: Estimate


@dataclass(frozen=True)
class Claim:
    """One claim of a paper, with our estimate of it.

    `stated` is what the paper's text says, and `published` what its own tables give. The claim is
    true if the `estimate` lies within `bounds`. Where the paper's way to measure it is flawed, a
    `fair` estimate is judged in its place.

    Two reasons overrule the estimate, whichever way it points. `not_tested` says why the data can't
    speak to the claim, as a simulator can't to one about people. `inconclusive` says why the test
    had no power.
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
    not_tested: str = ""
    inconclusive: str = ""

    @property
    def replication(self) -> str:
        """Give the one verdict for a reader: does the claim replicate on this data?"""
        verdict = self._conclusion()[0]
        return _IF_GENERATED.get(verdict, verdict) if GENERATED in self.stand_ins else verdict

    @property
    def reason(self) -> str:
        """Say what `replication` rests on."""
        return self._conclusion()[1]

    def _conclusion(self) -> tuple[str, str]:
        if self.not_tested:
            return "not tested", self.not_tested
        if self.inconclusive:
            return "inconclusive", self.inconclusive
        if self.holds == "holds":
            return "replicates", "all of the interval agrees with the claim"
        if self.holds == "fails":
            return "doesn't replicate", "none of the interval agrees with the claim"
        if math.isnan(self.judged.ci_low):
            return "inconclusive", "there is too little data for an interval"
        if self.fair is None and self._excludes_published():
            return (
                "doesn't replicate",
                "the effect isn't clear, and the paper's figure is ruled out",
            )
        return "inconclusive", "only a part of the interval agrees with the claim"

    def _excludes_published(self) -> bool:
        value, low, high = self.estimate.value, self.estimate.ci_low, self.estimate.ci_high
        gap = (self.published - value) / _BOTH_ERRORS
        return gap < low - value or gap > high - value  # False if either is NaN.

    @property
    def verdict(self) -> str:
        """Say whether we get the paper's own figure."""
        if self.stand_ins:
            return "not comparable"
        if self.not_tested or self.inconclusive:
            return "undecided"
        if math.isnan(self.published):
            verdict = judge(self.estimate, self.bounds)
            return {"holds": "reproduced", "fails": "differs"}.get(verdict, verdict)
        if self._excludes_published():
            return "differs"
        return "reproduced" if judge(self.estimate, self.bounds) == "holds" else "undecided"

    @property
    def judged(self) -> Estimate:
        return self.fair or self.estimate

    @property
    def holds(self) -> str:
        """Say whether the claim is true of this data, the paper's or not."""
        if self.not_tested:
            return "not tested"
        return "undecided" if self.inconclusive else judge(self.judged, self.bounds)

    @property
    def beyond_control(self) -> str:
        """Say whether the claim holds and the control's explanation is ruled out."""
        if self.control is None or self.not_tested:
            return ""
        return min(self.holds, judge(self.control.margin, POSITIVE), key=_VERDICTS.index)


def judge(estimate: Estimate, bounds: Bounds) -> str:
    """Say whether all of the interval lies within the bounds, none of it, or a part."""
    if bounds[0] < estimate.ci_low and estimate.ci_high < bounds[1]:
        return "holds"
    return "fails" if estimate.ci_high <= bounds[0] or estimate.ci_low >= bounds[1] else "undecided"


def stand_ins_of(labels: Collection[str], ours: set[object], papers: set[object]) -> str:
    """Merge the labels, or say that an average covers only some of the paper's cells."""
    return merge_stand_ins(labels) or ("" if ours == papers else "only part of the paper's cells")


def read_published(target: str) -> pd.DataFrame:
    """Read the paper's own values for a numbered table."""
    path = published_file(target)
    assert path, f"{target} has no published table."
    return read_cells(path)


def write_scorecard(claims: Sequence[Claim], csv: Path) -> None:
    """Write the claims as CSV, Markdown and LaTeX, with one table for each paper."""
    papers = dict.fromkeys(claim.paper for claim in claims)
    grids = [_grid(paper, [claim for claim in claims if claim.paper == paper]) for paper in papers]
    write_grids(pd.DataFrame(map(_record, claims)), grids, csv)


def _record(claim: Claim) -> dict[str, Any]:
    fields = {**vars(claim), **asdict(claim.estimate), "verdict": claim.verdict}
    control = claim.control or Control("", math.nan, Estimate())
    return {
        **{name: fields[name] for name in _FIRST_COLUMNS},
        **_with_bounds("judged", claim.judged),
        "holds": claim.holds,
        "control": control.name,
        "control_value": control.value,
        **_with_bounds("margin", control.margin),
        "beyond_control": claim.beyond_control,
        "replication": claim.replication,
        "reason": claim.reason,
    }


def _with_bounds(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.ci_low, f"{name}_high": estimate.ci_high}


def _grid(paper: str, claims: Sequence[Claim]) -> Grid:
    notes = ["95% intervals are in brackets."]
    reasons = {each.note for claim in claims for each in (claim.estimate, claim.judged)}
    notes += [f"Note: {reason}." for reason in sorted(reasons) if reason]
    overruled = {(c.replication, c.reason) for c in claims if c.not_tested or c.inconclusive}
    notes += [f"{verdict.capitalize()}: {reason}." for verdict, reason in sorted(overruled)]
    if not all(claim.control for claim in claims):
        notes.append("A claim has no control where none would be a fair rival.")
    if stand_ins := stand_ins_note(claim.stand_ins for claim in claims):
        notes.append(stand_ins)
    caption = f"The headline claims of the {paper} paper."
    return text_grid(paper.lower(), caption, ["Claim", *_TITLES], map(_row, claims), notes)


def _row(claim: Claim) -> list[str]:
    control = claim.control
    return [
        claim.description,
        claim.replication + _FIGURES.get(claim.verdict, ""),
        claim.stated,
        "" if math.isnan(claim.published) else number(claim.published),
        _with_interval(claim.estimate),
        _with_interval(claim.fair) if claim.fair else "",
        str(claim.estimate.n),
        f"{label(control.name)}: {number(control.value)}" if control else "",
        claim.beyond_control,
    ]


def _with_interval(estimate: Estimate) -> str:
    interval = f" [{number(estimate.ci_low)}, {number(estimate.ci_high)}]"
    return number(estimate.value) + ("" if math.isnan(estimate.ci_low) else interval)
