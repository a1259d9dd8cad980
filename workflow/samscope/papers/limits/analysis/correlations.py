"""The Limits paper's correlation tables and scatter plots, and the search for the settings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import product

import numpy as np
import pandas as pd

from samscope.core.errors import InputError
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins
from samscope.measures.registry import (
    CPR,
    CPR_SWEEP,
    DOGD,
    DOGD_SWEEP,
    SEPARABILITY,
    SEPARABILITY_SWEEP,
    Setting,
)
from samscope.methods.controls import CONTROLS
from samscope.papers.limits.experiments.controls import SCORES
from samscope.papers.limits.experiments.synthetic_trees import SPECK
from samscope.papers.limits.results import Results
from samscope.render.labels import label
from samscope.stats.correlation import (
    RANK_STATISTICS,
    Ranker,
    Values,
    correlate_with_iou,
    in_groups_of_five,
    kendall,
    kendall_p_value,
    pearson,
    spearman,
)
from samscope.stats.estimates import Bootstrap, Cell, Estimate, Rows, cell

SEPARABILITY_MEANS = {
    "separability": SEPARABILITY.column,
    "separability_cv": "separability_cv",
    "separability_samples": "separability_samples",
}
_AGREEMENTS = {"pearson_r": pearson, "spearman_rho": spearman, "kendall_tau": kendall}

SEPARABILITY_CV = Setting("separability_cv")
# A smaller data set is in every table, but too noisy to count in an average over data sets.
MIN_OBJECTS = 20
# A tenth of each metric's scale. A deviation of Gini impurity is at most a quarter, and
# separability starts at a half.
_LEAST_SPAN = {"cpr": 0.1, "dogd": 0.025, "separability": 0.05, "separability_cv": 0.05}

_POOLED = "all_real"
_TREE_ROLES, _TEXTURE_ROLES = ("synthetic", "detailed", "instances"), ("instances", "low_contrast")

_ROLE_TITLES = {
    "synthetic": "Synthetic objects",
    "detailed": "Detailed objects",
    "instances": "Irregular instances",
    "low_contrast": "Low-contrast objects",
}


# The settings of the measures, by the name that a rule gives as `metrics`.
METRICS = {
    "tree_likeness": [CPR, DOGD],
    "separability": [SEPARABILITY],
    "radii": CPR_SWEEP,
    "windows": DOGD_SWEEP,
    "classifiers": SEPARABILITY_SWEEP,
}


def _settings(results: Results, metrics: str) -> Sequence[Setting]:
    """Return a sweep as it is, or the main settings as the config has them."""
    settings = METRICS[metrics]
    return list(map(results.chosen, settings)) if metrics == "tree_likeness" else settings


def correlations(results: Results, bootstrap: Bootstrap, metrics: str) -> Iterator[Cell]:
    """Yield the cells of Tables 1 to 10. Only real objects are averaged in fives."""
    cells = list(product(_settings(results, metrics), _by_model(results)))
    for setting, (dataset, model) in track(cells, "correlations"):
        rows = results.outcomes_of(dataset, model)
        grouped = not results.is_synthetic(dataset)
        for name, estimate in correlate_with_iou(rows, setting.column, grouped, bootstrap).items():
            yield cell(
                estimate, rows, dataset=dataset, model=model, **asdict(setting), statistic=name
            )


def span(values: pd.Series) -> float:
    """Return the distance from the 10th percentile to the 90th."""
    return float(values.quantile(0.9) - values.quantile(0.1))


def barely_varies(objects: pd.DataFrame, setting: Setting) -> bool:
    """Say whether a metric spans too little of its scale for a correlation to test it."""
    return span(objects[setting.column]) < _LEAST_SPAN[setting.metric]


def sensitivity(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield Table 1's ρ for parts of the synthetic set, and for sets that no claim rests on."""
    cpr, dogd = _settings(results, "tree_likeness")
    for dataset, model in results.pairs:
        whole = results.outcomes_of(dataset, model)
        parts = {"all": whole}
        if dataset in results.playing("synthetic"):
            parts |= {str(origin): rows for origin, rows in whole.groupby("origin")}
            if (is_speck := whole["category"] == SPECK).any() and not is_speck.all():
                parts |= {"specks": whole[is_speck], "without_specks": whole[~is_speck]}
        for name, rows in parts.items():
            estimates = {
                "rho_with_cpr": _rho_with_note(rows, cpr, bootstrap),
                "rho_with_dogd": _rho_with_note(rows, dogd, bootstrap),
                "miou": bootstrap.mean(rows["iou"], rows),
                "cpr_span": Estimate(span(rows[cpr.column]), n=len(rows)),
            }
            if not results.is_synthetic(dataset):
                for setting in cpr, dogd:
                    in_fives = correlate_with_iou(rows, setting.column, True, bootstrap)
                    estimates[f"rho_with_{setting.metric}_in_fives"] = in_fives["spearman_rho"]
            elif rows["category"].ne("").all():
                estimates["speck_share"] = bootstrap.mean(rows["category"] == SPECK, rows)
            for key, estimate in estimates.items():
                yield cell(
                    estimate, rows, dataset=dataset, objects=name, model=model, statistic=key
                )


def _rho_with_note(rows: pd.DataFrame, setting: Setting, bootstrap: Bootstrap) -> Estimate:
    estimate = correlate_with_iou(rows, setting.column, False, bootstrap)["spearman_rho"]
    if barely_varies(rows, setting):
        return replace(estimate, note=f"inconclusive where {label(setting.metric)} barely varies")
    return estimate


def _by_model(results: Results) -> list[tuple[str, str]]:
    return sorted(results.pairs, key=lambda pair: results.models.index(pair[1]))


def separability_checked(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield the cells of Table 3, and the same for the cross-validated score."""
    yield from correlations(results, bootstrap, "separability")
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
    """Yield the cells of Table 11: CPR against DoGD on each data set, and on average."""
    cpr, dogd = _settings(results, "tree_likeness")
    objects = results.distinct_objects.dropna(subset=[cpr.column, dogd.column])
    columns = {name: [name] for name in results.datasets}
    if len(instances := list(results.roles.get("instances", ()))) > 1:
        is_ishape = all(name.startswith("ishape_") for name in instances)
        columns["ishape_all" if is_ishape else "instances_all"] = instances

    # As in the paper, the average takes the pooled column as well as its parts.
    parts = {name: [members] for name, members in columns.items()}
    large = [
        each for each in columns.values() if objects["dataset"].isin(each).sum() >= MIN_OBJECTS
    ]
    for name, members in (parts | {"average": large or list(columns.values())}).items():
        rows = objects[objects["dataset"].isin([each for part in members for each in part])]
        estimates = _mean_agreement(rows, members, cpr, dogd, bootstrap)
        keys = asdict(Setting("cpr_vs_dogd", R=cpr.R, a=dogd.a, b=dogd.b))
        for statistic, estimate in zip(_AGREEMENTS, estimates, strict=True):
            yield cell(estimate, rows, dataset=name, **keys, statistic=statistic)


def _mean_agreement(
    objects: pd.DataFrame, parts: list[list[str]], cpr: Setting, dogd: Setting, bootstrap: Bootstrap
) -> list[Estimate]:
    x, y = objects[cpr.column].to_numpy(), objects[dogd.column].to_numpy()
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


def beside_controls(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield each correlation for each model and each control, with their differences."""
    cpr, dogd = _settings(results, "tree_likeness")
    shapes = replace(results, textures=())
    work = [(shapes, *each) for each in product(_columns(results, _TREE_ROLES), (cpr, dogd))]
    if results.textures:
        scores = SEPARABILITY, SEPARABILITY_CV
        work += [(results, *each) for each in product(_columns(results, _TEXTURE_ROLES), scores)]
    for source, members, setting in track(work, "correlations"):
        yield from _cells(source, members, setting, bootstrap)


def _columns(results: Results, roles: Sequence[str]) -> list[list[str]]:
    """List each data set, and then the real ones pooled, since one alone may span too little."""
    names = results.playing(*roles)
    real = [name for name in names if not results.is_synthetic(name)]
    return [[name] for name in names] + [real] * (len(real) > 1)


def _cells(
    results: Results, members: Sequence[str], setting: Setting, bootstrap: Bootstrap
) -> Iterator[Cell]:
    """Yield one metric's cells. A cell with a model and a control holds their difference."""
    dataset, models = _POOLED if len(members) > 1 else members[0], results.models_on(*members)
    rows = results.rescored[results.rescored["dataset"].isin(members)]
    names, defined = [*models, *CONTROLS], rows.dropna(subset=setting.column)
    objects = defined[defined["model"] == names[0]]
    pairs = list(product(models, CONTROLS))
    keys = [(name, "", "") for name in models] + [("", name, "") for name in CONTROLS]
    keys += [(*pair, "_difference") for pair in pairs]
    statistics = {"kendall_tau": kendall, "spearman_rho": spearman}
    grouped = not results.is_synthetic(dataset)
    for statistic, score in product([*statistics, *["spearman_rho_ungrouped"] * grouped], SCORES):
        estimates = _with_differences(
            objects,
            objects[setting.column].to_numpy(float),
            [defined[defined["model"] == name][score].to_numpy(float) for name in names],
            [(names.index(model), names.index(control)) for model, control in pairs],
            Ranker(statistics.get(statistic, spearman), grouped and statistic in statistics),
            bootstrap,
        )
        for (model, control, suffix), estimate in zip(keys, estimates, strict=True):
            yield cell(
                estimate,
                rows[rows["model"].isin([model, control])],
                dataset=dataset,
                metric=setting.metric,
                model=model,
                control=control,
                score=score,
                statistic=statistic + suffix,
            )


def _with_differences(
    objects: pd.DataFrame,
    metric: np.ndarray,
    scores: Sequence[np.ndarray],
    pairs: Sequence[tuple[int, int]],
    rank: Ranker,
    bootstrap: Bootstrap,
) -> list[Estimate]:
    def statistics(rows: Rows) -> list[float]:
        values = [rank(metric[rows], score[rows]) for score in scores]
        return [*values, *(values[first] - values[second] for first, second in pairs)]

    return bootstrap.estimate(statistics, objects, biased=len(scores) if rank.grouped else 0)


def iou_against(results: Results, _: Bootstrap, metrics: str) -> pd.DataFrame:
    """List the points that the tables correlate: synthetic objects, or real ones in fives."""
    parts = []
    for model, setting, role in product(results.models, _settings(results, metrics), results.roles):
        for series, rows in _series(results, role, results.outcomes.query("model == @model")):
            if rows.empty:  # The model is kept off this data set.
                continue
            rows = rows.dropna(subset=setting.column)
            x, y = rows[setting.column].to_numpy(), rows["iou"].to_numpy()
            if role != "synthetic":
                x, y = in_groups_of_five(x, y)
            panel = f"{_ROLE_TITLES[role]}, {label(model)}"
            parts.append(_points(panel, series, {setting.metric: x, "iou": y}, rows))
    return _joined(parts)


def dogd_against_cpr(results: Results, _: Bootstrap) -> pd.DataFrame:
    """List each object's CPR and DoGD as the points of a plot."""
    cpr, dogd = _settings(results, "tree_likeness")
    objects = results.distinct_objects.dropna(subset=[cpr.column, dogd.column])
    parts = []
    for role in results.roles:
        for series, rows in _series(results, role, objects):
            axes = {setting.metric: rows[setting.column].to_numpy() for setting in (cpr, dogd)}
            parts.append(_points(_ROLE_TITLES[role], series, axes, rows))
    return _joined(parts)


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not (filled := [part for part in parts if len(part)]):
        raise InputError("The plot has no point: its metric is undefined for every object.")
    return pd.concat(filled, ignore_index=True)


def _series(results: Results, role: str, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the rows of each data set, or of each source of a synthetic one."""
    for dataset in results.roles[role]:
        for origin, series in rows[rows["dataset"] == dataset].groupby("origin"):
            yield str(origin) or dataset, series


def _points(panel: str, series: str, axes: dict[str, Values], rows: pd.DataFrame) -> pd.DataFrame:
    (x_metric, x), (y_metric, y) = axes.items()
    keys = {"panel": panel, "series": series, "x_metric": x_metric, "y_metric": y_metric}
    return pd.DataFrame({**keys, "x": x, "y": y, "stand_ins": merge_stand_ins(rows["stand_ins"])})
