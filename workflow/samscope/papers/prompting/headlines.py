"""The Prompting paper's headline claims, read from our tables and from its own alike."""

import math
from collections.abc import Iterator

import pandas as pd

from samscope.methods.registry import FEEDBACK
from samscope.papers.claims import Claim, read_published, stand_ins_of
from samscope.papers.prompting.needs import HUMAN, PAPER_STRATEGIES
from samscope.papers.prompting.results import Results
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Estimate

_VS_CLICKS, _VS_TABLE1 = "pct_change_vs_clicks", "pct_change_vs_table1"
_AVERAGES = {
    "automated": PAPER_STRATEGIES,
    "without_saliency": tuple(name for name in PAPER_STRATEGIES if name != "saliency"),
}
# For each table: the claim, what it measures, and the figure in the paper's text.
_CHANGES = {
    "table1": ("automated_vs_clicks", "Automated points against clicks", {"automated": "−29%"}),
    "table2": ("clicks_exclusion", "With the clicks' exclusion points", {"automated": "−2.43%"}),
    "table3": ("clicks_inclusion", "With the clicks' inclusion points", {"automated": "+36.3%"}),
    "table4": ("finetuning", "After fine-tuning", {"kmedoids": "+22%", "saliency": "+68%"}),
}


def mean_changes(results: Results, ours: pd.DataFrame, _: Bootstrap, name: str) -> Iterator[Claim]:
    (key, about, stated), paper = _CHANGES[name], read_published(f"prompting_{name}")
    statistic = _VS_CLICKS if name == "table1" else _VS_TABLE1
    averages = ours[(ours["dataset"] == "average") & (ours["statistic"] == statistic)]
    for strategy in dict.fromkeys([*_AVERAGES, *stated]):
        row = averages.set_index("strategy").loc[strategy]
        yield Claim(
            "Prompting",
            f"{key}_{strategy}",
            f"{about}, % change in IoU: {label(strategy)}",
            stated.get(strategy, ""),
            _estimate(row),
            _labels([row["stand_ins"]], ours, paper),
            _published_changes(paper)[list(_AVERAGES.get(strategy, [strategy]))].mean(axis=None),
        )


def finetuning_claims(
    results: Results, ours: pd.DataFrame, bootstrap: Bootstrap
) -> Iterator[Claim]:
    yield from mean_changes(results, ours, bootstrap, "table4")
    rivals = ours[ours["strategy"].isin([HUMAN, FEEDBACK, *PAPER_STRATEGIES])]
    yield _kmedoids_wins(rivals, read_published("prompting_table4"))


def _published_changes(paper: pd.DataFrame) -> pd.DataFrame:
    """Data sets by strategies. Table I prints no change, so it is worked out from its means."""
    if (paper["statistic"] == _VS_TABLE1).any():
        return _by_strategy(paper, _VS_TABLE1)
    means = _by_strategy(paper, "miou")
    return 100 * (means.div(means[HUMAN], axis=0) - 1)


def _kmedoids_wins(ours: pd.DataFrame, paper: pd.DataFrame) -> Claim:
    """A tie at the paper's three decimals counts, as it must for the paper's own figure."""
    tuned = ours[ours["finetuned"] & (ours["dataset"] != "average")]

    def wins(rows: pd.DataFrame) -> float:
        means = _by_strategy(rows, "miou").round(3)
        if means.isna().any(axis=None) or means.empty:
            return math.nan
        return float((means["kmedoids"] == means.max(axis=1)).sum())

    note = "too few test images" if math.isnan(count := wins(tuned)) else ""
    return Claim(
        "Prompting",
        "finetuned_kmedoids_wins",
        "Data sets on which fine-tuned K-medoids is best",
        "11 of 16",
        Estimate(count, n=tuned["dataset"].nunique(), note=note),
        _labels(tuned["stand_ins"].tolist(), ours, paper),
        wins(paper),
    )


def best_r_squared(results: Results, ours: pd.DataFrame, _: Bootstrap) -> Iterator[Claim]:
    fits = ours.query("statistic == 'r_squared' and split == 'row'")
    best = fits.sort_values("value", ascending=False).iloc[0]
    yield Claim(
        "Prompting",
        "best_r_squared",
        "The best R-squared of any data set and regression",
        "over 0.5",
        _estimate(best),
        _labels(fits["stand_ins"].tolist(), ours, read_published("prompting_table1")),
        bounds=(0.5, math.inf),
    )


def _by_strategy(table: pd.DataFrame, statistic: str) -> pd.DataFrame:
    rows = table[table["statistic"] == statistic]
    return rows.pivot(index="dataset", columns="strategy", values="value")


def _estimate(row: pd.Series) -> Estimate:
    return Estimate(*row[["value", "ci_low", "ci_high", "n", "note"]])


def _labels(labels: list[str], ours: pd.DataFrame, paper: pd.DataFrame) -> str:
    cells: list[set[object]] = [
        {pair for pair in zip(rows["dataset"], rows["model"], strict=True) if pair[0] != "average"}
        for rows in (ours, paper)
    ]
    return stand_ins_of(labels, *cells)
