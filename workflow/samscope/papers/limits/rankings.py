"""The Limits paper's numbered tables, and its search for the metrics' settings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pandas as pd

from samscope.core.progress import track
from samscope.measures.settings import CPR, CPR_SWEEP, DOGD, DOGD_SWEEP, SEPARABILITY, Setting
from samscope.papers.limits.results import Results
from samscope.stats.cells import Cell, cell
from samscope.stats.correlation import (
    RANK_STATISTICS,
    correlate_with_iou,
    in_groups_of_five,
    kendall,
    kendall_p_value,
    pearson,
    spearman,
)
from samscope.stats.estimates import Bootstrap, Estimate, Rows

SEPARABILITY_MEANS = {
    "separability": SEPARABILITY.column,
    "separability_cv": "separability_cv",
    "separability_samples": "separability_samples",
}
_AGREEMENTS = {"pearson_r": pearson, "spearman_rho": spearman, "kendall_tau": kendall}


def correlations(
    results: Results, bootstrap: Bootstrap, settings: Sequence[Setting]
) -> Iterator[Cell]:
    """Tables 1 to 10. Real objects are averaged in fives, and synthetic ones aren't."""
    cells = list(product(settings, _by_model(results)))
    for setting, (dataset, model) in track(cells, "correlations"):
        rows = results.outcomes_of(dataset, model)
        grouped = not results.is_synthetic(dataset)
        for name, estimate in correlate_with_iou(rows, setting.column, grouped, bootstrap).items():
            yield cell(
                estimate, rows, dataset=dataset, model=model, **asdict(setting), statistic=name
            )


def _by_model(results: Results) -> list[tuple[str, str]]:
    return sorted(results.pairs, key=lambda pair: results.models.index(pair[1]))


def separability_checked(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table 3, with what shows how much of a training accuracy is overfitting."""
    yield from correlations(results, bootstrap, [SEPARABILITY])
    for dataset, model in _by_model(results):
        outcomes = results.outcomes_of(dataset, model)
        rows = outcomes.dropna(subset=SEPARABILITY.column)
        held_out = correlate_with_iou(rows, "separability_cv", True, bootstrap)
        estimates = {f"{name}_cv": held_out[name] for name in RANK_STATISTICS}
        estimates |= {name: bootstrap.mean(rows[c], rows) for name, c in SEPARABILITY_MEANS.items()}
        keys = {"dataset": dataset, "model": model, **asdict(SEPARABILITY)}
        for name, estimate in estimates.items():
            yield cell(estimate, outcomes, **keys, statistic=name)


def metric_agreement(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Table 11: CPR against DoGD, on each data set, on the instance sets pooled, and on average."""
    objects = results.distinct_objects.dropna(subset=[CPR.column, DOGD.column])
    columns = {name: [name] for name in results.datasets}
    if len(instances := list(results.roles.get("instances", ()))) > 1:
        is_ishape = all(name.startswith("ishape_") for name in instances)
        columns["ishape_all" if is_ishape else "instances_all"] = instances

    # As in the paper, the average takes the pooled column as well as its parts.
    parts = {name: [members] for name, members in columns.items()}
    for name, members in (parts | {"average": list(columns.values())}).items():
        rows = objects[objects["dataset"].isin([each for part in members for each in part])]
        estimates = _mean_agreement(rows, members, bootstrap)
        keys = asdict(Setting("cpr_vs_dogd", R=CPR.R, a=DOGD.a, b=DOGD.b))
        for statistic, estimate in zip(_AGREEMENTS, estimates, strict=True):
            yield cell(estimate, rows, dataset=name, **keys, statistic=statistic)


def _mean_agreement(
    objects: pd.DataFrame, parts: list[list[str]], bootstrap: Bootstrap
) -> list[Estimate]:
    x, y = objects[CPR.column].to_numpy(), objects[DOGD.column].to_numpy()
    memberships = [objects["dataset"].isin(part).to_numpy() for part in parts]

    def statistics(rows: Rows) -> list[float]:
        subsets = [rows[belongs[rows]] for belongs in memberships]
        return [
            float(np.mean([correlation(x[subset], y[subset]) for subset in subsets]))
            for correlation in _AGREEMENTS.values()
        ]

    return bootstrap.estimate(statistics, objects)


def search(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Rank each metric's settings by the p-value of their grouped Kendall's tau with IoU."""
    [dataset], [model] = results.datasets, results.models
    rows = results.outcomes_of(dataset, model)
    for sweep in (CPR_SWEEP, DOGD_SWEEP):
        p_values = pd.Series([_grouped_p_value(rows, setting.column) for setting in sweep])
        for setting, p_value, rank in zip(
            sweep, p_values, p_values.rank(method="min"), strict=True
        ):
            tau = correlate_with_iou(rows, setting.column, True, bootstrap)["kendall_tau"]
            note = tau.note if math.isnan(p_value) else ""
            bare = replace(tau, ci_low=math.nan, ci_high=math.nan, note=note)
            estimates = {
                "kendall_tau": tau,
                "p_value": replace(bare, value=p_value),
                "rank": replace(bare, value=rank),
            }
            keys = {"metric": setting.metric, "R": setting.R, "a": setting.a, "b": setting.b}
            for name, estimate in estimates.items():
                yield cell(estimate, rows, dataset=dataset, model=model, **keys, statistic=name)


def _grouped_p_value(outcomes: pd.DataFrame, column: str) -> float:
    rows = outcomes.dropna(subset=column)
    return kendall_p_value(*in_groups_of_five(rows[column].to_numpy(), rows["iou"].to_numpy()))
