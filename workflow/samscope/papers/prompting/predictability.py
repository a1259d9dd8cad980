"""The claim that simple features predict a prompt's IoU, with an R-squared over 0.5."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import product
from typing import NamedTuple

import pandas as pd

from samscope.core.parquet import read_table
from samscope.measures.data_features import OF_COUNTS
from samscope.papers.claims import Claim, Control
from samscope.papers.prompting.descriptions import GUESSED_COUNTS
from samscope.papers.prompting.headlines import labels_of
from samscope.papers.prompting.regressions import FEATURE_SETS, Regression
from samscope.papers.prompting.results import Results
from samscope.stats.estimates import Bootstrap, Estimate


class _Scored(NamedTuple):
    estimate: Estimate
    regression: Regression


def best_r_squared(results: Results, ours: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Claim]:
    tables = [read_table(path) for path in results.features]
    regressions = [
        Regression(rows, FEATURE_SETS[name], degree, "row")
        for rows, name, degree in product(tables, FEATURE_SETS, (1, 2))
    ]
    about = "The best R-squared of any data set and regression"
    yield _claim("best_r_squared", about, "over 0.5", regressions, ours, bootstrap)
    # These two stand in even under the paper's config.
    untouched = list(map(_without_stand_ins, regressions))
    about += ", without saliency or guessed object counts"
    yield _claim("best_r_squared_without_saliency", about, "", untouched, ours, bootstrap)


def _without_stand_ins(regression: Regression) -> Regression:
    guessed = OF_COUNTS if GUESSED_COUNTS in regression.stand_ins else ()
    rows = regression.rows[regression.rows["inclusion"] != "saliency"]
    return replace(
        regression, rows=rows, features=[n for n in regression.features if n not in guessed]
    )


def _claim(
    key: str,
    about: str,
    stated: str,
    regressions: list[Regression],
    ours: pd.DataFrame,
    bootstrap: Bootstrap,
) -> Claim:
    """A split by rows lets a fit memorise images, so the claim is judged on the split by image."""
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
    """Its lower bound allows for how many were tried, and its upper bound is the highest of all."""
    estimates = pd.DataFrame(asdict(each.r_squared(bootstrap)[0]) for each in regressions)
    best = regressions[estimates.sort_values([by, "value"], ascending=False).index[0]]
    strict = replace(bootstrap, level=1 - (1 - bootstrap.level) / len(regressions))
    estimate = best.r_squared(strict)[0]
    if not math.isnan(estimate.ci_high):
        estimate = replace(estimate, ci_high=estimates["ci_high"].max())
    return _Scored(estimate, best)
