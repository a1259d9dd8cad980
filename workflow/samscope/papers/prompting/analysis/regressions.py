"""Figure 4: how well 26 features predict a prompt's IoU, data set by data set."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from samscope.core.hashing import stable_hash
from samscope.core.messages import track
from samscope.core.stand_ins import merge_stand_ins, without_stand_in
from samscope.core.table_files import read_table
from samscope.measures.prompting_features import DATA_FEATURES, OF_COUNTS, PROMPT_FEATURES
from samscope.papers.prompting.inputs import GUESSED_COUNTS
from samscope.papers.prompting.trials import Results
from samscope.render.figures import Drawing, new_figure
from samscope.render.labels import label, number
from samscope.stats.correlation import pearson
from samscope.stats.estimates import MIN_N, Bootstrap, Cell, Estimate, Rows, cell, to_table

FEATURES = (*DATA_FEATURES, *PROMPT_FEATURES)
FEATURE_SETS = {"data": DATA_FEATURES, "prompt": PROMPT_FEATURES, "both": FEATURES}
_TEST_SHARE = 0.2

R_SQUARED_FLOOR = -0.5
_INPUTS = {"data": "The object's features", "prompt": "The prompt's features", "both": "Both"}
_SPLITS = {"row": "Split by row, as in the paper", "image": "Split by image"}


@dataclass(frozen=True)
class Regression:
    """A polynomial in some features, tested on a fifth of the rows or of the images."""

    rows: pd.DataFrame
    features: Sequence[str]
    degree: int
    split: str

    @property
    def needs_penalty(self) -> bool:
        """Say whether least squares lacks a single answer, having no more prompts than terms."""
        terms = math.comb(len(self.features) + self.degree, self.degree)
        return (1 - _TEST_SHARE) * len(self.rows) <= terms

    @property
    def stand_ins(self) -> str:
        penalty = "a ridge penalty, for want of prompts" if self.needs_penalty else ""
        return merge_stand_ins([_stand_ins_of(self.rows, self.features), penalty])

    def r_squared(self, bootstrap: Bootstrap, beside: str = "") -> list[Estimate]:
        """Estimate R² for IoU, and then for any column `beside` it and their difference.

        Intervals resample the test images under one fit.
        """
        is_test = held_out(self.rows, self.split, bootstrap.seed)
        training, test = self.rows[~is_test], self.rows[is_test]
        if len(training) < MIN_N:
            return [Estimate(n=len(test), note=f"needs {MIN_N} training prompts")] * 3
        targets = []
        for name in filter(None, ["iou", beside]):
            fit = _fit(training, self.features, self.degree, name, self.needs_penalty)
            targets.append((test[name].to_numpy(), fit.predict(test[list(self.features)])))

        def statistics(rows: Rows) -> list[float]:
            shares = [_r_squared(actual[rows], predicted[rows]) for actual, predicted in targets]
            return [*shares, shares[0] - shares[1]] if beside else shares

        return bootstrap.estimate(statistics, test)


def fit_regressions(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return the numbers of Figure 4 for every data set."""
    tables = map(read_table, track(results.features, "regressions"))
    return to_table(chain.from_iterable(fit_features(rows, bootstrap) for rows in tables))


def fit_features(rows: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Cell]:
    """Yield one data set's correlations, coefficients and held-out R²."""

    def result(estimate: Estimate, statistic: str, features: str, **keys: object) -> Cell:
        about = {"dataset": rows["dataset"].iloc[0], "model": rows["model"].iloc[0]}
        keys = {"degree": None, "split": None} | keys
        return cell(estimate, rows, **about, features=features, **keys, statistic=statistic)

    for name in FEATURES:
        correlation = _correlation(rows.dropna(subset=name), name, bootstrap)
        yield result(correlation, "pearson_r", name) | {"stand_ins": _stand_ins_of(rows, [name])}
    for name, estimate in zip(FEATURES, _coefficients(rows), strict=True):
        yield result(estimate, "coefficient", name, degree=1)
    for degree, name, split in product((1, 2), FEATURE_SETS, ("row", "image")):
        fit = Regression(rows, FEATURE_SETS[name], degree, split)
        scored = result(fit.r_squared(bootstrap)[0], "r_squared", name, degree=degree, split=split)
        yield scored | {"stand_ins": fit.stand_ins}


def held_out(rows: pd.DataFrame, split: str, seed: int) -> np.ndarray:
    """Mark a fifth of the rows, as the paper does, or of the images, so that none is memorised."""
    units = np.arange(len(rows)) if split == "row" else pd.factorize(rows["group"], sort=True)[0]
    order = np.random.default_rng(stable_hash(seed, "decoding")).permutation(units.max() + 1)
    return np.asarray(order[units] < max(round(_TEST_SHARE * len(order)), 1))


def _stand_ins_of(rows: pd.DataFrame, features: Sequence[str]) -> str:
    """Return the rows' stand-ins, less the guessed counts unless a feature uses them."""
    labels = merge_stand_ins(rows["stand_ins"])
    return labels if set(features) & set(OF_COUNTS) else without_stand_in(labels, GUESSED_COUNTS)


def _correlation(rows: pd.DataFrame, feature: str, bootstrap: Bootstrap) -> Estimate:
    x, y = rows[feature].to_numpy(), rows["iou"].to_numpy()
    return bootstrap.estimate(lambda drawn: [pearson(x[drawn], y[drawn])], rows)[0]


def _coefficients(rows: pd.DataFrame) -> list[Estimate]:
    """Fit all 26 features linearly, and return their standardised coefficients."""
    if len(rows) <= (terms := len(FEATURES) + 1) or not rows["iou"].std():
        note = f"needs more training prompts than its {terms} terms"
        return [Estimate(n=len(rows), note=note)] * len(FEATURES)
    slopes = _fit(rows, FEATURES, degree=1)[-1].coef_ / rows["iou"].std(ddof=0)
    constant = Estimate(n=len(rows), note="the feature doesn't vary")
    return [
        Estimate(slope, n=len(rows)) if rows[name].nunique() > 1 else constant
        for name, slope in zip(FEATURES, slopes, strict=True)
    ]


def _r_squared(actual: np.ndarray, predicted: np.ndarray) -> float:
    if len(actual) < MIN_N or np.ptp(actual) == 0:
        return math.nan
    return float(1 - np.mean((predicted - actual) ** 2) / actual.var())


def _fit(
    rows: pd.DataFrame,
    features: Sequence[str],
    degree: int,
    target: str = "iou",
    penalised: bool = False,
) -> Pipeline:
    """Fit a polynomial, in which an undefined feature takes its mean."""
    return make_pipeline(
        SimpleImputer(keep_empty_features=True),
        StandardScaler(),
        PolynomialFeatures(degree, include_bias=False),
        RidgeCV(np.logspace(0, 5, 11)) if penalised else LinearRegression(),
    ).fit(rows[list(features)], rows[target])


def draw_fits(table: pd.DataFrame) -> Drawing:
    """Draw Figure 4: the correlations above, and the regressions' R² below."""
    figure = new_figure(height=6.5)
    halves = figure.add_gridspec(2, 1, height_ratios=[3.7, 2.8])
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    _correlations(top, table[table["statistic"] == "pearson_r"])
    scores = table[table["statistic"] == "r_squared"]
    grid = bottom.subplots(2, 3, sharex=True, sharey=True)
    degrees = {"1": "Linear", "2": "Quadratic"}
    for axes, (degree, features) in zip(grid.flat, product(degrees, _INPUTS), strict=True):
        _bars(axes, scores[(scores["degree"] == degree) & (scores["features"] == features)])
        axes.set(title=_INPUTS[features] * (degree == "1"), ylabel=f"{degrees[degree]} R²")
        axes.label_outer()
    bottom.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    bottom.suptitle("(b) R² on held-out prompts", x=0.01, ha="left", size=8)
    note = (
        f"R² is cut off at {number(R_SQUARED_FLOOR, '.1f')}. A cross marks a value that is "
        "undefined, and the CSV file says why."
    )
    return Drawing(figure, table["stand_ins"], note)


def _correlations(figure: SubFigure, cells: pd.DataFrame) -> None:
    matrix = cells.pivot(index="features", columns="dataset", values="value")
    matrix = matrix.loc[cells["features"].unique(), cells["dataset"].unique()]
    axes = figure.subplots()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(matrix):
        text = "×" if np.isnan(value) else number(value).replace("0.", ".")
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center_baseline", size=6.5, color=colour)
    names = [label(name) for name in matrix.columns]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right", rotation_mode="anchor")
    features = [label(name).replace(" asm", " ASM") for name in matrix.index]
    axes.set_yticks(range(len(features)), features, size=6.5)
    figure.colorbar(image, label="Pearson's r", aspect=40, pad=0.01)
    figure.suptitle("(a) Each feature's correlation with IoU", x=0.01, ha="left", size=8)


def _bars(axes: Axes, cells: pd.DataFrame) -> None:
    for offset, (split, name) in zip((-0.2, 0.2), _SPLITS.items(), strict=True):
        bars = cells[cells["split"] == split]
        positions = np.arange(len(bars)) + offset
        axes.bar(positions, bars["value"].clip(lower=R_SQUARED_FLOOR), 0.4, label=name)
        for position in positions[bars["value"].isna()]:
            axes.text(position, 0.05, "×", ha="center", size=6.5)
    names = [label(name) for name in bars["dataset"]]
    axes.set_xticks(range(len(names)), names, size=6.5, rotation=90 if len(names) > 2 else 0)
    axes.set(ylim=(R_SQUARED_FLOOR, 1), xlim=(-0.7, len(bars) - 0.3))
    axes.set_yticks([R_SQUARED_FLOOR, 0, 0.5, 1])
    axes.axhline(0, color="black", linewidth=0.6)
    axes.grid(axis="y")
