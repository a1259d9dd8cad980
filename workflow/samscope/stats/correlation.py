"""Correlations between an object's metric and its IoU: raw, in groups of five, and given size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy  # It imports `stats` on first use, which takes longer than most tables.
from numpy.typing import NDArray

from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows

GROUP_SIZE = 5
RANK_STATISTICS = ("kendall_tau", "spearman_rho")
UNGROUPED_STATISTICS = ("kendall_tau_ungrouped", "spearman_rho_ungrouped")
PARTIAL_STATISTIC = "spearman_rho_given_area"
# Up to here, comparing every pair takes less time than SciPy's overhead.
_MOST_FOR_ALL_PAIRS = 140
_CURVE_DEGREE = 4
_LEAST_OWN_VARIANCE = 0.05

Values: TypeAlias = NDArray[Any]


def pearson(x: Values, y: Values) -> float:
    if not _is_defined(x, y):
        return math.nan
    x, y = x - x.mean(), y - y.mean()
    return float(np.clip(x @ y / math.sqrt((x @ x) * (y @ y)), -1, 1))


def spearman(x: Values, y: Values) -> float:
    return pearson(_ranks(x), _ranks(y))


def kendall(x: Values, y: Values) -> float:
    """Compute Kendall's tau-b, which allows for ties."""
    if not _is_defined(x, y):
        return math.nan
    if len(x) > _MOST_FOR_ALL_PAIRS:
        return float(scipy.stats.kendalltau(x, y, method="asymptotic")[0])
    across, down = (np.sign(np.subtract.outer(each, each, dtype=float)) for each in (x, y))
    untied = np.count_nonzero(across) * np.count_nonzero(down)
    return float((across * down).sum() / math.sqrt(untied))


def kendall_p_value(x: Values, y: Values) -> float:
    return float(scipy.stats.kendalltau(x, y).pvalue) if _is_defined(x, y) else math.nan


def partial_spearman(x: Values, y: Values, control: Values) -> float:
    """Correlate the ranks of x and y once the control's ranks are regressed out of both."""
    x, y, control = _ranks(x), _ranks(y), _ranks(control)
    # A constant control explains nothing.
    with_x, with_y = np.nan_to_num([pearson(x, control), pearson(y, control)])
    unexplained = (1 - with_x**2) * (1 - with_y**2)
    if unexplained < 1e-12:
        return math.nan
    return float((pearson(x, y) - with_x * with_y) / math.sqrt(unexplained))


def nonlinear_partial_spearman(x: Values, y: Values, control: Values) -> float:
    """Correlate ranks as `partial_spearman` does, but let the control act through a smooth curve.

    Where it all but fixes x, as size does a disc's CPR, what is left is rounding: that gives 0.
    """
    if not _is_defined(x, y):
        return math.nan
    curves = np.polynomial.legendre.legvander(2 * _ranks(control) / len(control) - 1, _CURVE_DEGREE)
    ranks = np.column_stack([_ranks(x), _ranks(y)])
    left = ranks - curves @ np.linalg.lstsq(curves, ranks)[0]
    if left[:, 0].var() < _LEAST_OWN_VARIANCE * ranks[:, 0].var() or left[:, 1].var() < 1e-12:
        return 0.0
    return pearson(*left.T)


def spearman_within(x: Values, y: Values, strata: Values, controls: Values) -> float:
    """Correlate ranks, less each stratum's mean and a smooth curve in each control's ranks.

    `strata` has a column of 0 and 1 for each stratum, and `controls` a column for each control.
    """
    curves = [
        np.polynomial.legendre.legvander(2 * _ranks(each) / len(each) - 1, _CURVE_DEGREE)[:, 1:]
        for each in controls.T
    ]
    design = np.column_stack([strata, *curves])
    if not _is_defined(x, y) or len(x) < design.shape[1] + MIN_N:
        return math.nan
    ranks = np.column_stack([_ranks(x), _ranks(y)])
    left = ranks - design @ np.linalg.lstsq(design, ranks)[0]
    return pearson(*left.T) if left.var(axis=0).min() > 1e-12 else math.nan


def in_groups_of_five(metric: Values, iou: Values) -> tuple[Values, Values]:
    """Average consecutive fives in order of the metric, and keep a last, shorter group.

    IoU takes no part in the order. If it did, independent noise would come out correlated.
    """
    order = np.argsort(metric, kind="stable")
    group = np.arange(len(order)) // GROUP_SIZE
    sizes = np.bincount(group)
    # Rounded, so that groups of equal values stay tied whatever their size.
    means = (np.round(np.bincount(group, v[order]) / sizes, 12) for v in (metric, iou))
    return next(means), next(means)


@dataclass(frozen=True)
class Ranker:
    """A rank correlation of a metric with a score, in groups of five or object by object."""

    correlation: Callable[[Values, Values], float]
    grouped: bool

    def __call__(self, metric: Values, score: Values) -> float:
        pair = in_groups_of_five(metric, score) if self.grouped else (metric, score)
        return self.correlation(*pair)


def correlate_with_iou(
    outcomes: pd.DataFrame, column: str, grouped: bool, bootstrap: Bootstrap
) -> dict[str, Estimate]:
    """Estimate each correlation of a metric with IoU, over the objects for which it is defined."""
    frame = outcomes.dropna(subset=column)
    metric, iou = frame[column].to_numpy(float), frame["iou"].to_numpy(float)
    # The area at the size that SAM sees, so that photos of different sizes compare.
    area = (frame["area"] / frame[["height", "width"]].max(axis=1) ** 2).to_numpy(float)

    def statistics(rows: Rows) -> list[float]:
        x, y = metric[rows], iou[rows]
        pairs = [in_groups_of_five(x, y), (x, y)] if grouped else [(x, y)]
        ranked = [correlation(*pair) for pair in pairs for correlation in (kendall, spearman)]
        return [*ranked, partial_spearman(x, y, area[rows])]

    names = [*RANK_STATISTICS, *(UNGROUPED_STATISTICS if grouped else ()), PARTIAL_STATISTIC]
    # A resample's repeated objects sort side by side, so its fives average out less noise.
    biased = len(RANK_STATISTICS) if grouped else 0
    estimates = dict(zip(names, bootstrap.estimate(statistics, frame, biased), strict=True))
    if grouped and math.ceil(len(frame) / GROUP_SIZE) < MIN_N:
        for name in RANK_STATISTICS:
            note = f"needs at least {MIN_N} groups of five objects"
            estimates[name] = replace(estimates[name], note=note)
    return estimates


def _is_defined(x: Values, y: Values) -> bool:
    return len(x) >= MIN_N and x.min() < x.max() and y.min() < y.max()


def _ranks(values: Values) -> Values:
    """Rank values, with ties at their mean rank. SciPy's overhead would slow the bootstrap."""
    ordered = np.sort(values)
    return np.asarray((ordered.searchsorted(values) + ordered.searchsorted(values, "right")) / 2)
