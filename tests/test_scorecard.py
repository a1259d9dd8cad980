import math

import numpy as np
import pandas as pd
import pytest

from samscope.methods.registry import STRATEGIES
from samscope.papers.claims import Claim
from samscope.papers.registry import ARTIFACTS
from samscope.stats.estimates import Bootstrap, Estimate
from support.workflow import CHECKOUT

PUBLISHED = CHECKOUT / "resources/published"


@pytest.mark.parametrize(
    ("estimate", "about", "verdict"),
    [
        (Estimate(0.5, 0.4, 0.6), {"published": 0.55}, "reproduced"),
        (Estimate(0.5, 0.4, 0.6), {"published": 0.55, "stand_ins": "demo"}, "not comparable"),
        (Estimate(0.5, 0.4, 0.6), {"published": 0.65}, "differs"),
        (Estimate(11), {"published": 11}, "reproduced"),
        (Estimate(10), {"published": 11}, "undecided"),
        (Estimate(0.2, -0.3, 0.7), {"published": 0.55}, "undecided"),
        (Estimate(0.7), {"bounds": (0.5, math.inf)}, "undecided"),
        (Estimate(), {"published": 0.5}, "undecided"),
        (Estimate(0.7, 0.6, 0.8), {"bounds": (0.5, math.inf)}, "reproduced"),
        (Estimate(0.55, 0.4, 0.7), {"bounds": (0.5, math.inf)}, "undecided"),
        (Estimate(0.1, 0.05, 0.2), {"bounds": (-math.inf, 0)}, "differs"),
    ],
)
def test_verdicts(estimate, about, verdict):
    assert Claim("", "", "", "", estimate, **{"stand_ins": ""} | about).verdict == verdict


class _Outcomes:
    """IoU falls with CPR and rises with DoGD, but for the two sets that the paper leaves out."""

    def __init__(self, cells):
        x = np.linspace(0, 1, 30)
        columns = {"image": range(30), "group": range(30), "object": "1", "stand_ins": ""}
        self.outcomes = pd.concat(
            pd.DataFrame(columns).assign(
                dataset=dataset,
                model=model,
                cpr_5=x,
                dogd_127_3=-x,
                iou=x if dataset.endswith(("antenna", "wire")) else 1 - x,
            )
            for dataset, model in cells
        )


def test_table_2_is_averaged_as_the_paper_does_on_both_sides():
    paper = pd.read_csv(PUBLISHED / "limits_table02.csv")
    claims_of = ARTIFACTS["limits_table2"].claims
    cells = sorted(set(zip(paper["dataset"], paper["model"], strict=True)))
    claims = list(claims_of(_Outcomes(cells), None, Bootstrap(20)))
    assert [claim.estimate.value for claim in claims] == pytest.approx([-1, -1, 1, 1])
    assert [round(claim.published, 2) for claim in claims] == [-0.56, -0.74, 0.44, 0.62]
    assert {claim.verdict for claim in claims} == {"differs"}
    more = _Outcomes([*cells, (cells[0][0], "sam2_tiny")])
    assert list(claims_of(more, None, Bootstrap(20))) == claims
    fewer = claims_of(_Outcomes(cells[1:]), None, Bootstrap(20))
    assert {claim.verdict for claim in fewer} == {"not comparable"}


def test_the_prompting_papers_own_averages():
    papers = {f"table{n}": pd.read_csv(PUBLISHED / f"prompting_table{n}.csv") for n in range(1, 5)}
    blank = {"ci_low": -30, "ci_high": -20, "n": 9, "note": "", "stand_ins": ""}
    averages = pd.DataFrame(
        {"dataset": "average", "strategy": name, "statistic": statistic, "value": -25}
        for name in (*STRATEGIES, "automated", "without_saliency")
        for statistic in ("pct_change_vs_clicks", "pct_change_vs_table1")
    ).assign(finetuned=True)
    ours = {name: pd.concat([paper, averages]).assign(**blank) for name, paper in papers.items()}
    ours["figure4"] = papers["table1"].assign(statistic="r_squared", split="row", **blank)
    claims = {
        claim.claim: claim
        for name, table in ours.items()
        for claim in ARTIFACTS[f"prompting_{name}"].claims(None, table, None)
    }

    expected = {
        "automated_vs_clicks_automated": -27.6,
        "clicks_exclusion_automated": -2.43,
        "clicks_inclusion_automated": 36.3,
        "finetuning_kmedoids": 22.4,
        "finetuning_saliency": 68.2,
        "finetuned_kmedoids_wins": 11,
    }
    assert {key: claims[key].published for key in expected} == pytest.approx(expected, abs=0.05)
    every, five = (claims[f"finetuning_{name}"] for name in ("automated", "without_saliency"))
    assert 6 * every.published - 5 * five.published == pytest.approx(68.2, abs=0.05)
    assert claims["automated_vs_clicks_automated"].verdict == "reproduced"
    assert claims["clicks_inclusion_automated"].verdict == "differs"
