"""The statistics of an audit's report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from samscope.audit.thresholds import CLICK_GOALS
from samscope.measures.settings import FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.registry import METHODS
from samscope.stats.correlation import spearman, spearman_beyond
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows

PREDICTORS = {"cpr": "CPR", "dogd": "DoGD", "separability": "Separability", "size": "Size"}
# Halfway from what noise scores to what a distinct object does.
LOW_SEPARABILITY = 0.8
# Pixels at the size SAM sees. Below this even a disc has a tree's CPR.
SMALL_SIZE = 32 * 32
MIN_OBJECTS_TO_PREDICT, MIN_IMAGES_TO_PREDICT = 20, 10


@dataclass(frozen=True)
class Ranking:
    """Mean IoUs, best first, and the best's paired lead over the second."""

    means: Mapping[str, Estimate]
    lead: Estimate

    @property
    def is_clear(self) -> bool:
        return self.lead.ci_low > 0


@dataclass(frozen=True)
class Findings:
    """`scores` has a row for each model, prompt and object. The first of each is the reference."""

    objects: pd.DataFrame
    scores: pd.DataFrame
    models: Sequence[str]
    prompts: Sequence[str]
    bootstrap: Bootstrap

    def rows(self, model: str, prompt: str) -> pd.DataFrame:
        """One for each object, in the order of `objects`."""
        return self._by_condition[model, prompt]

    @cached_property
    def _by_condition(self) -> dict[object, pd.DataFrame]:
        objects = self.objects.drop(columns="stand_ins")
        return {key: objects.merge(rows) for key, rows in self.scores.groupby(["model", "prompt"])}

    @cached_property
    def kinds(self) -> dict[str, np.ndarray]:
        """Which objects are of each kind. One may be both tree-like and of low contrast."""
        small = (self.objects["size"] < SMALL_SIZE).to_numpy()
        tree_like = (self.objects["cpr"] >= TREE_LIKE_CPR).to_numpy() & ~small
        faint = (self.objects["separability"] < LOW_SEPARABILITY).to_numpy() & ~small
        ordinary = ~(small | tree_like | faint)
        return {"Tree-like": tree_like, "Low contrast": faint, "Small": small, "Ordinary": ordinary}

    def mean(self, model: str, prompt: str, column: str = "iou") -> Estimate:
        return self.bootstrap.mean(self.rows(model, prompt)[column], self.objects)

    def failures(self, model: str, prompt: str) -> pd.DataFrame:
        rows = self.rows(model, prompt)
        return rows[rows["iou"] < FAILURE_IOU]

    def difference(self, model: str, prompt: str) -> Estimate:
        """From the first model with the first prompt, object by object."""
        reference = self.rows(self.models[0], self.prompts[0])
        return self.bootstrap.mean(self.rows(model, prompt)["iou"] - reference["iou"], self.objects)

    def rank(self, ious: Mapping[str, pd.Series], among: np.ndarray | None = None) -> Ranking:
        chosen = slice(None) if among is None else among
        objects = self.objects[chosen]
        order = sorted(ious, key=lambda name: -ious[name][chosen].sum())
        means = {name: self.bootstrap.mean(ious[name][chosen], objects) for name in order}
        if len(order) < 2:
            return Ranking(means, Estimate())
        leads = ious[order[0]] - ious[order[1]]
        return Ranking(means, self.bootstrap.mean(leads[chosen], objects))

    def ious(self, model: str, prompts: Sequence[str]) -> dict[str, pd.Series]:
        return {prompt: self.rows(model, prompt)["iou"] for prompt in prompts}

    @cached_property
    def correlations(self) -> dict[str, dict[str, Estimate]]:
        """Spearman's rho with IoU under the first prompt, by model and predictor."""
        return {
            model: {name: self._correlation(model, name, self.bootstrap) for name in PREDICTORS}
            for model in self.models
        }

    def causes(self, model: str) -> dict[str, Estimate]:
        """The predictors that IoU clearly follows, allowing for how many were tried.

        Shape and contrast count only with size held constant, since small objects score as
        tree-like and as distinct whatever they are. Size then counts only with the strongest of
        those held constant, since thin objects are small too.
        """
        strict = replace(self.bootstrap, level=1 - (1 - self.bootstrap.level) / len(PREDICTORS))
        found: dict[str, Estimate] = {}
        for name in PREDICTORS:  # Size comes last.
            strongest = max(found, key=lambda other: abs(found[other].value), default="")
            held = strongest if name == "size" else "size"
            rho = self._correlation(model, name, strict, held)
            if rho.ci_low * rho.ci_high > 0:
                found[name] = self._correlation(model, name, self.bootstrap, held)
        return found

    def _correlation(
        self, model: str, predictor: str, bootstrap: Bootstrap, held: str = ""
    ) -> Estimate:
        rows = self.rows(model, self.prompts[0]).dropna(subset=[predictor, held or predictor])
        columns = rows[[predictor, "iou", *filter(None, [held])]].to_numpy(float)
        correlate: Callable[..., float] = spearman_beyond if held else spearman
        return bootstrap.estimate(lambda drawn: [correlate(*columns[drawn].T)], rows)[0]

    @property
    def has_intervals(self) -> bool:
        return self.objects["group"].nunique() >= MIN_N

    @property
    def can_predict(self) -> bool:
        images = self.objects["group"].nunique()
        return len(self.objects) >= MIN_OBJECTS_TO_PREDICT and images >= MIN_IMAGES_TO_PREDICT

    def held_out_r_squared(self, model: str, predictors: Sequence[str]) -> Estimate:
        """Of a line through the predictors' ranks, with each fifth of the images held out."""
        rows = self.rows(model, self.prompts[0])
        if not self.can_predict:
            return Estimate(n=len(rows))
        actual = rows["iou"].to_numpy()
        line = make_pipeline(
            SimpleImputer(strategy="median", keep_empty_features=True),
            QuantileTransformer(n_quantiles=MIN_OBJECTS_TO_PREDICT, subsample=None),
            LinearRegression(),
        )
        guessed = cross_val_predict(
            line, rows[list(predictors)], actual, groups=rows["group"], cv=GroupKFold(5)
        )

        def statistics(drawn: Rows) -> list[float]:
            error, variance = np.mean((guessed - actual)[drawn] ** 2), actual[drawn].var()
            return [float(1 - error / variance) if variance > 1e-12 else math.nan]

        return self.bootstrap.estimate(statistics, rows)[0]

    @property
    def clickers(self) -> list[str]:
        return [prompt for prompt in self.prompts if METHODS[prompt].is_interactive]

    def clicks(self, model: str, prompt: str) -> dict[float, tuple[Estimate, int]]:
        """For each goal, the mean clicks, and the objects that miss it and count as the most."""
        rows = self.rows(model, prompt)
        return {
            goal: (
                self.bootstrap.mean(rows[name].fillna(MOST_CLICKS), rows),
                int(rows[name].isna().sum()),
            )
            for name, goal in CLICK_GOALS.items()
        }
