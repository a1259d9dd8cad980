"""The scorecard as CSV, Markdown and LaTeX."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.papers.claims import Claim
from samscope.render.markup import Grid
from samscope.render.tables import write_grids
from samscope.stats.cells import VALUE_COLUMNS

_TITLES = ["Its text", "Its tables", "Ours", "95% interval", "n", "Data and models", "Verdict"]


def write_scorecard(claims: Sequence[Claim], csv: Path) -> None:
    rows = [{**vars(each), **asdict(each.estimate), "verdict": each.verdict} for each in claims]
    columns = ["paper", "claim", *VALUE_COLUMNS, "verdict", "stated", "description"]
    papers = dict.fromkeys(claim.paper for claim in claims)
    grids = [_grid(paper, [claim for claim in claims if claim.paper == paper]) for paper in papers]
    write_grids(pd.DataFrame(rows)[columns], grids, csv)


def _grid(paper: str, claims: Sequence[Claim]) -> Grid:
    notes = sorted({f"n/a: {c.estimate.note}." for c in claims if math.isnan(c.estimate.value)})
    if stand_ins := merge_stand_ins(claim.stand_ins for claim in claims):
        notes.append(f"Stand-ins, not the paper's: {stand_ins}.")
    caption = f"The headline claims of the {paper} paper."
    return Grid(caption, ["Claim"], [[title] for title in _TITLES], list(map(_row, claims)), notes)


def _row(claim: Claim) -> list[str]:
    ours = claim.estimate
    interval = f"[{_number(ours.ci_low)}, {_number(ours.ci_high)}]"
    return [
        claim.description,
        claim.stated,
        _number(claim.published),
        _number(ours.value) or "n/a",
        "" if math.isnan(ours.ci_low) else interval,
        str(ours.n),
        "stand-ins" if claim.stand_ins else "the paper's",
        claim.verdict,
    ]


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.2f}".replace("-", "−")
