"""The Limits paper's headline claims, each of which averages over one of its tables."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY
from samscope.measures.settings import CPR, DOGD, SEPARABILITY, Setting
from samscope.papers.claims import Claim, read_published, stand_ins_of
from samscope.papers.limits.results import Results
from samscope.render.labels import label
from samscope.stats.correlation import RANK_STATISTICS, in_groups_of_five, kendall, spearman
from samscope.stats.estimates import Bootstrap, Estimate, Rows

# For each table: its objects, and the sizes of tau and rho that the text gives for each metric.
_STATED: dict[str, tuple[str, dict[Setting, Sequence[str]]]] = {
    "table1": ("synthetic", {CPR: ("−0.76", "−0.93"), DOGD: ("0.64", "0.82")}),
    "table2": ("real", {CPR: ("−0.56", "−0.74"), DOGD: ("0.44", "0.62")}),
    "table3": ("real", {SEPARABILITY: ("0.49", "0.66")}),
}
# The paper leaves these out of Table 2's average.
_OUTLIERS = {"table2": ["ishape_antenna", "ishape_wire"]}
_MODELS = ("vit_h", "vit_b")


def mean_correlations(
    results: Results, _: pd.DataFrame, bootstrap: Bootstrap, name: str
) -> Iterator[Claim]:
    kind, stated = _STATED[name]
    outcomes, paper = (
        rows[~rows["dataset"].isin(_OUTLIERS.get(name, []))]
        for rows in (_papers_models(results), read_published(f"limits_{name}"))
    )
    labels = stand_ins_of(outcomes["stand_ins"], _cells(outcomes), _cells(paper))
    for setting, texts in stated.items():
        defined = outcomes.dropna(subset=setting.column)
        estimates = _mean_over_cells(defined, setting.column, kind == "real", bootstrap)
        theirs = paper[paper["metric"] == setting.metric].groupby("statistic")["value"].mean()
        for statistic, text, estimate in zip(RANK_STATISTICS, texts, estimates, strict=True):
            about = f"Mean {label(statistic)} of IoU with {label(setting.metric)}, {kind} objects"
            key = f"{kind}_{setting.metric}_{statistic}"
            yield Claim("Limits", key, about, text, estimate, labels, theirs[statistic])


def agreement(results: Results, cells: pd.DataFrame, _: Bootstrap) -> Iterator[Claim]:
    published = read_published("limits_table11")
    [ours], [theirs] = (
        rows.query("dataset == 'average' and statistic == 'pearson_r'").to_dict("records")
        for rows in (cells, published)
    )
    estimate = Estimate(*(ours[name] for name in ("value", "ci_low", "ci_high", "n", "note")))
    labels = stand_ins_of([ours["stand_ins"]], set(cells["dataset"]), set(published["dataset"]))
    about = "Mean r of CPR with DoGD"
    yield Claim("Limits", "cpr_dogd_pearson_r", about, "−0.83", estimate, labels, theirs["value"])


def intensity_lowers_iou(
    results: Results, _: pd.DataFrame, bootstrap: Bootstrap
) -> Iterator[Claim]:
    rows = results.with_transfers(_papers_models(results))
    by_intensity = rows.pivot_table("iou", ["dataset", "group", "object"], "intensity")
    change = by_intensity.iloc[:, -1] - by_intensity.iloc[:, 0]
    yield Claim(
        "Limits",
        "style_iou_change",
        "Change in IoU from the weakest style transfer to the strongest",
        "falls",
        bootstrap.mean(change, change.index.to_frame(index=False)),
        merge_stand_ins(rows["stand_ins"]),
        bounds=(-math.inf, 0),
    )


def _papers_models(results: Results) -> pd.DataFrame:
    """Their outcomes, if the run has any, so that adding a model moves no claim."""
    theirs = results.outcomes[results.outcomes["model"].isin(_MODELS)]
    return theirs if len(theirs) else results.outcomes


def _cells(rows: pd.DataFrame) -> set[object]:
    return set(zip(rows["dataset"], rows["model"], strict=True))


def _mean_over_cells(
    rows: pd.DataFrame, column: str, grouped: bool, bootstrap: Bootstrap
) -> list[Estimate]:
    """Tau and rho, averaged over data sets and models, which are all resampled together."""
    metric, iou = rows[column].to_numpy(float), rows["iou"].to_numpy(float)
    cell = rows.groupby(["dataset", "model"]).ngroup().to_numpy()
    cells = np.unique(cell)

    def statistics(drawn: Rows) -> list[float]:
        if not len(drawn):
            return [math.nan, math.nan]
        parts = (drawn[cell[drawn] == number] for number in cells)
        pairs = [(metric[part], iou[part]) for part in parts]
        pairs = [in_groups_of_five(*pair) for pair in pairs] if grouped else pairs
        return [float(np.mean([rank(*pair) for pair in pairs])) for rank in (kendall, spearman)]

    estimates = bootstrap.estimate(statistics, rows, biased=2 if grouped else 0)
    objects = rows.groupby(OBJECT_KEY).ngroups
    return [Estimate(e.value, e.ci_low, e.ci_high, objects, e.note) for e in estimates]
