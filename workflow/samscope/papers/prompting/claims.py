"""The Prompting paper's headline claims, each beside another explanation for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from samscope.core.table_files import read_table
from samscope.measures.prompting_features import OF_COUNTS
from samscope.methods.registry import FEEDBACK
from samscope.papers.claims import (
    NEGATIVE,
    POSITIVE,
    Bounds,
    Claim,
    Control,
    read_published,
    stand_ins_of,
)
from samscope.papers.prompting.analysis.comparisons import published_changes, published_table
from samscope.papers.prompting.analysis.ious import (
    CLICKS,
    MATCHED,
    IouTable,
    Statistic,
    change_from_clicks,
    swap_change,
    unmixed,
)
from samscope.papers.prompting.analysis.regressions import FEATURE_SETS, Regression
from samscope.papers.prompting.inputs import AVERAGES, GUESSED_COUNTS, HUMAN, averages_of
from samscope.papers.prompting.trials import Results
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Estimate, restricted_to

# Our reading of "exclusion points matter little", in percent.
_LITTLE = -10, 10
# For each table: the claim, what it measures, where that should lie, and the paper's text.
_CHANGES: dict[str, tuple[str, str, Bounds, dict[str, str]]] = {
    "table1": (
        "automated_vs_clicks",
        "Automated points against clicks",
        NEGATIVE,
        {"automated": "−29%"},
    ),
    "table2": (
        "clicks_exclusion",
        "With the clicks' exclusion points",
        _LITTLE,
        {"automated": "−2.43%"},
    ),
    "table3": (
        "clicks_inclusion",
        "With the clicks' inclusion points",
        POSITIVE,
        {"automated": "+36.3%"},
    ),
    "table4": (
        "finetuning",
        "After fine-tuning",
        POSITIVE,
        {"kmedoids": "+22%", "saliency": "+68%"},
    ),
}


def mean_changes(
    results: Results, ours: pd.DataFrame, bootstrap: Bootstrap, name: str
) -> Iterator[Claim]:
    """Yield the claims that rest on the average percent changes of one of Tables I to IV."""
    key, about, bounds, stated = _CHANGES[name]
    averages = ours[ours["dataset"] == "average"].set_index(["statistic", "strategy"]).sort_index()
    statistic = "pct_change_vs_clicks" if name == "table1" else "pct_change_vs_table1"
    ious = IouTable(results, "oracle" if name == "table1" else "first")
    variant = MATCHED if results.all_trials["matched"].any() else ""
    ran = [*averages_of(results.strategies), *results.strategies]
    for strategy in (name for name in dict.fromkeys([*AVERAGES, *stated]) if name in ran):
        members, fair = AVERAGES.get(strategy, [strategy]), None
        if name == "table1":
            control = _oracles_mask(ious, members, bootstrap)
        elif name == "table4":
            fair = _estimate(averages.loc[[("pct_change_vs_untrained", strategy)]])
            control = _untrained(ious, members, fair, bootstrap)
        else:
            fair = _estimate(averages.loc[[("pct_change_matched", strategy)]]) if variant else None
            control = _other_swap(ious, members, name, variant, bootstrap)
        row = averages.loc[[(statistic, strategy)]]
        yield Claim(
            "Prompting",
            f"{key}_{strategy}",
            f"{about}, % change in IoU: {label(strategy)}",
            stated.get(strategy, ""),
            _estimate(row),
            labels_of(row["stand_ins"], ours),
            bounds,
            published_changes(name)[list(members)].mean(axis=None),
            fair,
            control,
            not_tested="" if name == "table4" else _without_people(results),
        )


def finetuning_claims(
    results: Results, ours: pd.DataFrame, bootstrap: Bootstrap
) -> Iterator[Claim]:
    """Yield the claims of Table IV."""
    yield from mean_changes(results, ours, bootstrap, "table4")
    ious = IouTable(results)
    for average in averages_of(results.strategies):
        wins = _kmedoids_wins(ious, ours, bootstrap, average)
        yield replace(wins, not_tested=_without_people(results))


def _without_people(results: Results) -> str:
    """Say why a claim about people isn't tested, unless every data set has their clicks."""
    has_people = set(results.references.values()) == {HUMAN}
    return "" if has_people else "the claim is about people, and these clicks are simulated"


def labels_of(labels: pd.Series, ours: pd.DataFrame) -> str:
    """Return the stand-ins of a claim that rests on the data sets and the model in `ours`."""
    cells: list[set[object]] = [
        {pair for pair in zip(rows["dataset"], rows["model"], strict=True) if pair[0] != "average"}
        for rows in (ours, read_published("prompting_table1"))
    ]
    return stand_ins_of(labels.tolist(), *cells)


def _oracles_mask(ious: IouTable, members: Sequence[str], bootstrap: Bootstrap) -> Control:
    """Test whether the gap comes from scoring SAM's first mask, and not from the points."""
    gaps = list(map(change_from_clicks, members))
    [margin] = ious.estimate(gaps, lambda values: [-values.mean()], bootstrap)
    return Control("Under the oracle's mask", -margin.value, margin)


def _other_swap(
    ious: IouTable, members: Sequence[str], table: str, variant: str, bootstrap: Bootstrap
) -> Control:
    """Test whether the clicks' inclusion points gain more than their exclusion points change."""
    other = "inclusion" if table == "table2" else "exclusion"

    def compare(values: np.ndarray) -> list[float]:
        exclusion, inclusion = (half.mean() for half in np.hsplit(values, 2))
        return [inclusion if other == "inclusion" else exclusion, inclusion - abs(exclusion)]

    swaps = [swap_change(n, kept, variant) for kept in ("inclusion", "exclusion") for n in members]
    change, margin = ious.estimate(swaps, compare, bootstrap)
    return Control(f"With their {other} points", change.value, margin)


def _untrained(
    ious: IouTable, members: Sequence[str], gain: Estimate, bootstrap: Bootstrap
) -> Control:
    """Compute the change that Table IV's other images and other mask give with no training."""
    statistics = [
        Statistic("change", (n, n, "untrained"), unmixed(n), paired=False) for n in members
    ]
    [change] = ious.estimate(statistics, lambda values: [values.mean()], bootstrap)
    return Control("Untrained", change.value, gain)


def _kmedoids_wins(ious: IouTable, ours: pd.DataFrame, bootstrap: Bootstrap, average: str) -> Claim:
    """Count the data sets on which fine-tuned K-medoids is best.

    The paper's figure needs a tie at three decimals to count. The fair one counts no tie.
    """
    others = [name for name in AVERAGES[average] if name != "kmedoids"]
    sources = ["kmedoids", *others, CLICKS]

    def wins(means: np.ndarray, ties: bool = False) -> float:
        leads = means[:, 0].round(3) - means[:, 1:].max(axis=1).round(3)
        return (
            math.nan if np.isnan(leads).any() else float((leads >= 0 if ties else leads > 0).sum())
        )

    def counts(values: np.ndarray) -> list[float]:
        tuned, untrained = np.hsplit(values, 2)
        return [wins(tuned, ties=True), wins(tuned), wins(untrained), wins(tuned) - wins(untrained)]

    statistics = [
        Statistic("miou", (n, n, state)) for state in ("tuned", "untrained") for n in sources
    ]
    tested = ious.objects_with(statistics[0].condition)
    datasets = ours[ours["dataset"] != "average"]["dataset"].nunique()
    count, fair, untrained, margin = (
        _centred(restricted_to(each, tested), least, datasets)
        for each, least in zip(
            ious.estimate(statistics, counts, bootstrap), (0, 0, 0, -datasets), strict=True
        )
    )
    is_whole = average == "automated"
    theirs = published_table("table4")[["kmedoids", *others, HUMAN]].to_numpy()
    used = ours[ours["finetuned"] & ours["strategy"].isin([*sources, HUMAN, FEEDBACK])]
    return Claim(
        "Prompting",
        "finetuned_kmedoids_wins" + ("" if is_whole else f"_{average}"),
        f"Data sets on which fine-tuned K-medoids is best: {label(average)}",
        f"{wins(theirs, ties=True):.0f} of {len(theirs)}",
        count,
        labels_of(used["stand_ins"], ours),
        (datasets / 2, math.inf),
        wins(theirs, ties=True),
        fair,
        Control("Untrained", untrained.value, margin),
    )


def _centred(count: Estimate, least: int, datasets: int) -> Estimate:
    """Centre a count's interval on it, since the noise of resampling takes wins from a leader."""
    width = count.ci_high - count.ci_low
    low = float(np.clip(count.value - width / 2, least, datasets - width))
    return replace(count, ci_low=low, ci_high=low + width, n=datasets)


def _estimate(row: pd.DataFrame) -> Estimate:
    return Estimate(*row[["value", "ci_low", "ci_high", "n", "note"]].iloc[0])


class _Scored(NamedTuple):
    estimate: Estimate
    regression: Regression


def best_r_squared(results: Results, ours: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    """Yield the claim that simple features predict a prompt's IoU with an R² over 0.5."""
    tables = [read_table(path) for path in results.features]
    regressions = [
        Regression(rows, FEATURE_SETS[name], degree, "row")
        for rows, name, degree in product(tables, FEATURE_SETS, (1, 2))
    ]
    about = "The best R-squared of any data set and regression"
    claims = [_claim("best_r_squared", about, "over 0.5", regressions, ours, bootstrap)]
    # These two stand in even under the paper's config.
    untouched = list(map(_without_stand_ins, regressions))
    about += ", refitted without saliency or guessed object counts"
    claims.append(_claim("best_r_squared_without_saliency", about, "", untouched, ours, bootstrap))
    # Five in six of the paper's prompts are people's.
    yield from (replace(claim, not_tested=_without_people(results)) for claim in claims)


def _without_stand_ins(regression: Regression) -> Regression:
    uncertain = OF_COUNTS if GUESSED_COUNTS in regression.stand_ins else ()
    rows = regression.rows[regression.rows["inclusion"] != "saliency"]
    return replace(
        regression, rows=rows, features=[n for n in regression.features if n not in uncertain]
    )


def _claim(
    key: str,
    about: str,
    stated: str,
    regressions: list[Regression],
    ours: pd.DataFrame,
    bootstrap: Bootstrap,
) -> Claim:
    """Judge the best regression on a split by image, since a split by rows memorises images."""
    by_row = _best(regressions, bootstrap, "value")
    by_image = _best([replace(each, split="image") for each in regressions], bootstrap, "ci_low")
    control = None
    if "hull_iou" in by_image.regression.rows:
        _, hull, margin = by_image.regression.r_squared(bootstrap, beside="hull_iou")
        control = Control("convex_hull", hull.value, margin)
    labels = labels_of(pd.Series([each.regression.stand_ins for each in (by_row, by_image)]), ours)
    return Claim(
        "Prompting",
        key,
        about,
        stated,
        by_row.estimate,
        labels,
        (0.5, math.inf),
        fair=by_image.estimate,
        control=control,
    )


def _best(regressions: list[Regression], bootstrap: Bootstrap, by: str) -> _Scored:
    """Pick the best regression, with a lower bound that allows for how many were tried.

    Its upper bound is the highest of any regression.
    """
    estimates = pd.DataFrame(asdict(each.r_squared(bootstrap)[0]) for each in regressions)
    best = regressions[estimates.sort_values([by, "value"], ascending=False).index[0]]
    strict = replace(bootstrap, level=1 - (1 - bootstrap.level) / len(regressions))
    estimate = best.r_squared(strict)[0]
    if not math.isnan(estimate.ci_high):
        estimate = replace(estimate, ci_high=estimates["ci_high"].max())
    return _Scored(estimate, best)
