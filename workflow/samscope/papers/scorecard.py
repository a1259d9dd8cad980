"""The scorecard as CSV, Markdown and LaTeX."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.papers.claims import Claim, Control
from samscope.render.labels import label
from samscope.render.tables import Grid, write_grids
from samscope.stats.cells import VALUE_COLUMNS
from samscope.stats.estimates import Estimate

_TITLES = [
    *("Its text", "Its tables", "Ours", "n", "Against the paper"),
    *("Measured fairly", "On this data", "Control", "Beyond the control"),
]
_FIRST_COLUMNS = ["paper", "claim", *VALUE_COLUMNS, "verdict", "stated", "description"]


def write_scorecard(claims: Sequence[Claim], csv: Path) -> None:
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
    }


def _with_bounds(name: str, estimate: Estimate) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.ci_low, f"{name}_high": estimate.ci_high}


def _grid(paper: str, claims: Sequence[Claim]) -> Grid:
    notes = ["95% intervals are in brackets."]
    reasons = {each.note for claim in claims for each in (claim.estimate, claim.judged)}
    notes += [f"Note: {reason}." for reason in sorted(reasons) if reason]
    if not all(claim.control for claim in claims):
        notes.append("A claim has no control if it isn't about SAM, or if the results hold none.")
    if stand_ins := merge_stand_ins(claim.stand_ins for claim in claims):
        notes.append(f"Stand-ins, not the paper's: {stand_ins}.")
    caption = f"The headline claims of the {paper} paper."
    return Grid(caption, ["Claim"], [[title] for title in _TITLES], list(map(_row, claims)), notes)


def _row(claim: Claim) -> list[str]:
    control = claim.control
    return [
        claim.description,
        claim.stated,
        "" if math.isnan(claim.published) else _number(claim.published),
        _with_interval(claim.estimate),
        str(claim.estimate.n),
        claim.verdict,
        _with_interval(claim.fair) if claim.fair else "",
        claim.holds,
        f"{label(control.name)}: {_number(control.value)}" if control else "",
        claim.beyond_control,
    ]


def _with_interval(estimate: Estimate) -> str:
    interval = f" [{_number(estimate.ci_low)}, {_number(estimate.ci_high)}]"
    return _number(estimate.value) + ("" if math.isnan(estimate.ci_low) else interval)


def _number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:z.2f}".replace("-", "−")
