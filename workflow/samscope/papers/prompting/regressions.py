"""How well the 26 features predict a prompt's IoU, data set by data set."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, product

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from samscope.core.parquet import read_table
from samscope.core.progress import track
from samscope.core.seeds import stable_hash
from samscope.measures.data_features import DATA_FEATURES
from samscope.measures.prompt_features import PROMPT_FEATURES
from samscope.papers.prompting.results import Results
from samscope.stats.cells import Cell, cell, to_table
from samscope.stats.correlation import pearson
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows

FEATURES = (*DATA_FEATURES, *PROMPT_FEATURES)
FEATURE_SETS = {"data": DATA_FEATURES, "prompt": PROMPT_FEATURES, "both": FEATURES}
_TEST_SHARE = 0.2


def predict_iou(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    tables = map(read_table, track(results.features, "regressions"))
    return to_table(chain.from_iterable(fit_features(rows, bootstrap) for rows in tables))


def fit_features(rows: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Cell]:
    def result(estimate: Estimate, statistic: str, features: str, **keys: object) -> Cell:
        about = {"dataset": rows["dataset"].iloc[0], "model": rows["model"].iloc[0]}
        keys = {"degree": None, "split": None} | keys
        return cell(estimate, rows, **about, features=features, **keys, statistic=statistic)

    for name in FEATURES:
        yield result(_correlation(rows.dropna(subset=name), name, bootstrap), "pearson_r", name)
    for name, estimate in zip(FEATURES, _coefficients(rows), strict=True):
        yield result(estimate, "coefficient", name, degree=1)
    for degree, name, split in product((1, 2), FEATURE_SETS, ("row", "image")):
        is_test = held_out(rows, split, bootstrap.seed)
        estimate = _r_squared(rows[~is_test], rows[is_test], FEATURE_SETS[name], degree, bootstrap)
        yield result(estimate, "r_squared", name, degree=degree, split=split)


def held_out(rows: pd.DataFrame, split: str, seed: int) -> np.ndarray:
    """A fifth of the rows, as in the paper, or of the images, so that none can be memorised."""
    units = np.arange(len(rows)) if split == "row" else pd.factorize(rows["group"], sort=True)[0]
    order = np.random.default_rng(stable_hash(seed, "decoding")).permutation(units.max() + 1)
    return np.asarray(order[units] < max(round(_TEST_SHARE * len(order)), 1))


def _correlation(rows: pd.DataFrame, feature: str, bootstrap: Bootstrap) -> Estimate:
    x, y = rows[feature].to_numpy(), rows["iou"].to_numpy()
    return bootstrap.estimate(lambda drawn: [pearson(x[drawn], y[drawn])], rows)[0]


def _coefficients(rows: pd.DataFrame) -> list[Estimate]:
    """In standard deviations of IoU for one of the feature, with all 26 in a linear fit."""
    if len(rows) <= len(FEATURES) + 1 or not rows["iou"].std():
        return [_too_few(rows, len(FEATURES) + 1)] * len(FEATURES)
    slopes = _fit(rows, FEATURES, degree=1)[-1].coef_ / rows["iou"].std(ddof=0)
    constant = Estimate(n=len(rows), note="the feature doesn't vary")
    return [
        Estimate(slope, n=len(rows)) if rows[name].nunique() > 1 else constant
        for name, slope in zip(FEATURES, slopes, strict=True)
    ]


def _r_squared(
    training: pd.DataFrame,
    test: pd.DataFrame,
    features: Sequence[str],
    degree: int,
    bootstrap: Bootstrap,
) -> Estimate:
    """Its interval resamples the test images under one fit."""
    if len(training) <= (terms := math.comb(len(features) + degree, degree)):
        return _too_few(test, terms)
    actual = test["iou"].to_numpy()
    errors = _fit(training, features, degree).predict(test[list(features)]) - actual

    def statistics(rows: Rows) -> list[float]:
        if len(rows) < MIN_N or np.ptp(actual[rows]) == 0:
            return [math.nan]
        return [float(1 - np.mean(errors[rows] ** 2) / actual[rows].var())]

    return bootstrap.estimate(statistics, test)[0]


def _fit(rows: pd.DataFrame, features: Sequence[str], degree: int) -> Pipeline:
    """An undefined feature takes its mean. Of equally good fits, the smallest is taken."""
    return make_pipeline(
        SimpleImputer(keep_empty_features=True),
        StandardScaler(),
        PolynomialFeatures(degree, include_bias=False),
        LinearRegression(),
    ).fit(rows[list(features)], rows["iou"])


def _too_few(rows: pd.DataFrame, terms: int) -> Estimate:
    return Estimate(n=len(rows), note=f"needs more training prompts than its {terms} terms")
