"""Why objects do badly: what IoU follows within the data, and what its hard objects share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from samscope.auditing.findings import GOOD_IOU, Findings
from samscope.core.paths import PACKAGE
from samscope.stats.correlation import nonlinear_partial_spearman, spearman
from samscope.stats.estimates import Bootstrap, Estimate, Rows

# Each measure's kind of hard object, and the sign of its correlation with IoU if that kind is hard.
PREDICTORS = {
    "cpr": ("tree_like", -1),
    "dogd": ("tree_like", 1),
    "separability": ("low_contrast", 1),
    "size": ("small", 1),
}
MIN_OBJECTS_TO_PREDICT, MIN_IMAGES_TO_PREDICT = 20, 10
# The share of the objects that a kind needs to be a cause: by a trend, and by being common.
_SOME, _MOST = 0.1, 0.5
# Thousands of objects make even a trivial correlation clear.
_LEAST_RHO = 0.3


@cache
def reference() -> dict[str, Estimate]:
    """Read ViT-B's mean IoU on each kind of real object, which the replication measured."""
    table = pd.read_csv(PACKAGE / "auditing/reference.csv", index_col="objects")
    return {str(kind): Estimate(*row) for kind, *row in table.itertuples()}


@dataclass(frozen=True)
class Causes:
    """The tests of whether shape, contrast or size explains an audit's poor masks."""

    found: Findings

    @property
    def named(self) -> list[str]:
        """Name the kinds of object that are causes, the commonest first."""
        shares = {kind: among.mean() for kind, among in self.found.kinds.items()}
        by_trend = {PREDICTORS[name][0] for name in self.trends}
        return [
            kind
            for kind in sorted(shares, key=lambda kind: -shares[kind])
            if kind in self.shared or (kind in by_trend and shares[kind] >= _SOME)
        ]

    @cached_property
    def shared(self) -> dict[str, Estimate]:
        """Find the kinds that most objects are of, with the IoU of SAM's best mask on those.

        That IoU must be poor, and clearly below the reference's for ordinary objects. The reference
        took the best mask too. A kind is no cause if the other objects do as badly: shape
        comes first, and contrast is judged on the objects that aren't tree-like.
        """
        found, kinds, shared = self.found, self.found.kinds, {}
        best = max(
            (
                np.maximum(found.rows(*each[:2])["iou_oracle"], found.ious(each))
                for each in found.settings
            ),
            key=np.mean,
        )
        for kind in ("tree_like", "low_contrast", "small"):
            among = kinds[kind] & ~(kinds["tree_like"] & (kind == "low_contrast"))
            if among.mean() < _MOST:
                continue
            ours, others = found.mean(best, among), found.mean(best, kinds["ordinary"])
            is_poor = ours.value < GOOD_IOU and ours.ci_high < reference()["ordinary"].ci_low
            if is_poor and not (math.isfinite(others.ci_low) and others.ci_low <= ours.value):
                shared[kind] = ours
        return shared

    @cached_property
    def trends(self) -> dict[str, Estimate]:
        """Find the measures that IoU clearly falls with, allowing for how many were tried.

        Shape and contrast count only with size held constant, since small objects score as
        tree-like and as distinct whatever they are. Size then counts only with the strongest of
        those held constant, since thin objects are small too.
        """
        usual = self.found.bootstrap
        strict = replace(usual, level=1 - (1 - usual.level) / len(PREDICTORS))
        clear: dict[str, Estimate] = {}
        for name, (_, sign) in PREDICTORS.items() if self.can_predict else ():  # Size comes last.
            strongest = max(clear, key=lambda other: abs(clear[other].value), default="")
            held = strongest if name == "size" else "size"
            rho = self.correlation(name, held, strict)
            if sign * rho.ci_low > 0 and sign * rho.ci_high > 0 and abs(rho.value) >= _LEAST_RHO:
                clear[name] = self.correlation(name, held)
        return clear

    def correlation(
        self, predictor: str, held: str = "", bootstrap: Bootstrap | None = None
    ) -> Estimate:
        """Correlate a measure with IoU by rank, with the measure `held` constant if given."""
        rows = self.found.outcomes.dropna(subset=[predictor, held or predictor])
        columns = rows[[predictor, "iou", *filter(None, [held])]].to_numpy(float)
        correlate: Callable[..., float] = nonlinear_partial_spearman if held else spearman
        bootstrap = bootstrap or self.found.bootstrap
        return bootstrap.estimate(lambda drawn: [correlate(*columns[drawn].T)], rows)[0]

    @property
    def can_predict(self) -> bool:
        objects = self.found.objects
        images = objects["group"].nunique()
        return len(objects) >= MIN_OBJECTS_TO_PREDICT and images >= MIN_IMAGES_TO_PREDICT

    def held_out_r_squared(self, predictors: Sequence[str]) -> Estimate:
        """Estimate how well the predictors' ranks predict IoU on held-out images."""
        rows = self.found.outcomes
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

        return self.found.bootstrap.estimate(statistics, rows)[0]
