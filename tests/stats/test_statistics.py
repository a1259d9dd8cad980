import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from samscope.stats.correlation import (
    correlate_with_iou,
    in_groups_of_five,
    kendall,
    partial_spearman,
    pearson,
    spearman,
)
from samscope.stats.estimates import Bootstrap

tied_pairs = (
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=5, max_size=30)
    .map(lambda pairs: np.array(pairs, float).T)
    .filter(lambda pair: pair.std(axis=1).all())
)


def outcomes(metric, iou, group=None):
    columns = {"dataset": "d", "metric": metric, "iou": iou, "area": 9, "height": 9, "width": 9}
    return pd.DataFrame(columns).assign(group=range(len(iou)) if group is None else group)


@given(tied_pairs)
def test_coefficients_are_scipys(pair):
    assert pearson(*pair) == pytest.approx(stats.pearsonr(*pair)[0], abs=1e-9)
    assert spearman(*pair) == pytest.approx(stats.spearmanr(*pair)[0], abs=1e-9)


def test_kendall_counts_pairs():
    assert kendall(np.arange(5), np.array([1, 0, 2, 3, 4])) == pytest.approx((9 - 1) / 10)


def test_fives_follow_the_metric_and_keep_a_short_last_group():
    metric, iou = in_groups_of_five(
        np.array([6, 0, 1, 5, 2, 3, 4]), np.array([1, 5, 5, 0, 5, 0, 0])
    )
    assert (metric.tolist(), iou.tolist()) == ([2, 5.5], [3, 0.5])


@pytest.mark.parametrize("levels", [3, 10**6], ids=["tied", "distinct"])
def test_grouping_finds_no_correlation_in_independent_noise(levels):
    rng = np.random.default_rng(0)
    trials = [(rng.integers(levels, size=470), rng.random(470)) for _ in range(100)]
    assert abs(np.mean([kendall(*in_groups_of_five(*trial)) for trial in trials])) < 0.025


def test_the_partial_correlation_removes_what_area_explains():
    area, first, second, shared = np.random.default_rng(0).normal(size=(4, 2000))
    x, y = area + 0.5 * first, area + 0.5 * second
    assert spearman(x, y) > 0.75
    assert abs(partial_spearman(x, y, area)) < 0.08
    assert partial_spearman(x + shared, y + shared, area) > 0.7


def test_copies_within_a_group_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=20)
    copies = np.repeat(values, 4)
    once = Bootstrap().mean(values, outcomes(0, values))
    by_eye = Bootstrap().mean(copies, outcomes(0, copies, np.repeat(range(20), 4)))
    assert (by_eye.ci_low, by_eye.ci_high) == pytest.approx((once.ci_low, once.ci_high))
    assert once.ci_high - once.ci_low == pytest.approx(2 * 1.96 * values.std() / 20**0.5, rel=0.1)


def test_a_cell_has_grouped_ungrouped_and_partial_statistics():
    rng = np.random.default_rng(0)
    metric = np.append(rng.random(200), math.nan)
    frame = outcomes(metric, np.nan_to_num(metric) + rng.normal(0, 0.5, 201))
    cell = correlate_with_iou(frame, "metric", True, Bootstrap(50))
    assert len(cell) == 5
    assert cell["kendall_tau"].value > cell["kendall_tau_ungrouped"].value + 0.1
    assert all(e.n == 200 and e.ci_low < e.value < e.ci_high for e in cell.values())


def test_the_interval_of_a_grouped_correlation_covers_its_expected_value():
    rng = np.random.default_rng(0)
    frames = [outcomes(x, x + rng.normal(0, 0.5, 300)) for x in rng.random((20, 300))]
    taus = [correlate_with_iou(f, "metric", True, Bootstrap(150))["kendall_tau"] for f in frames]
    expected = np.mean([tau.value for tau in taus])
    assert (
        sum(tau.ci_low < expected < tau.ci_high for tau in taus) >= 17
    )  # Unstretched, about half.


def test_small_samples_say_so():
    cell = correlate_with_iou(outcomes(range(20), range(20), "one"), "metric", True, Bootstrap(20))
    assert math.isnan(cell["kendall_tau"].value)
    assert "5 groups of five" in cell["kendall_tau"].note
    assert cell["kendall_tau_ungrouped"].value == pytest.approx(1)
    assert math.isnan(cell["kendall_tau_ungrouped"].ci_low)
    assert "fewer than 5 independent groups" in cell["kendall_tau_ungrouped"].note


def test_a_metric_that_is_never_defined_gives_nan():
    cell = correlate_with_iou(outcomes(math.nan, range(9)), "metric", True, Bootstrap(20))
    assert all(math.isnan(e.value) and e.n == 0 and e.note for e in cell.values())


@pytest.mark.parametrize("count", [6, 100, 300])
def test_kendalls_tau_is_scipys_at_any_size_and_with_ties(count):
    x, noise = np.random.default_rng(count).integers(5, size=(2, count))
    assert kendall(x, x + noise) == pytest.approx(scipy.stats.kendalltau(x, x + noise)[0])
