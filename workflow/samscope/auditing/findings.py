"""The statistics of an audit's report, and the thresholds that it judges by."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from samscope.auditing.evaluation import CLICK_GOALS
from samscope.auditing.recommendation import Recommendation, Setting, recommend
from samscope.core.masks import decode_rle
from samscope.datasets.object_set import ImageRecord
from samscope.measures.objects import difficulty_kinds
from samscope.methods.boundary_metrics import tolerant_f
from samscope.methods.registry import METHODS
from samscope.methods.scores import CHOICES, count_pixels
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows

GOOD_IOU, FAIR_IOU = 0.8, 0.6
# A mask under this IoU is one that a user would want to be warned of.
POOR_IOU = 0.7
# From this tolerant F-score up, a mask is right but for its edges.
NEAR_MISS_F = 0.9


@dataclass(frozen=True)
class Findings:
    """An audit's results. `scores` has a row for each model, prompt and object."""

    objects: pd.DataFrame
    scores: pd.DataFrame
    records: Mapping[str, ImageRecord]
    models: Sequence[str]
    prompts: Sequence[str]
    bootstrap: Bootstrap

    def rows(self, model: str, prompt: str) -> pd.DataFrame:
        """Return a row for each object under a model and a prompt, in the order of `objects`."""
        return self._by_condition[model, prompt]

    @cached_property
    def _by_condition(self) -> dict[object, pd.DataFrame]:
        objects = self.objects.drop(columns="stand_ins")
        return {key: objects.merge(rows) for key, rows in self.scores.groupby(["model", "prompt"])}

    @property
    def settings(self) -> list[Setting]:
        return [Setting(*each) for each in product(self.models, self.prompts, CHOICES)]

    @property
    def conditions(self) -> list[tuple[str, str]]:
        """List each model with each prompt, from the highest IoU of any of its masks down."""
        ranked = sorted(self.settings, key=lambda each: -self.ious(each).mean())
        return list(dict.fromkeys(each[:2] for each in ranked))

    def ious(self, setting: Setting) -> np.ndarray:
        return self.rows(setting.model, setting.prompt)[f"iou_{setting.mask}"].to_numpy(float)

    @cached_property
    def recommended(self) -> Recommendation:
        ious = {each: self.ious(each) for each in self.settings}
        return recommend(ious, self.objects, self.bootstrap)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Return each object's row under the recommended setting, which the answer is about."""
        model, prompt, mask = self.recommended.setting
        rows = self.rows(model, prompt)
        rows = rows.assign(
            **{name: rows[f"{name}_{mask}"] for name in ("iou", "mask", "predicted_iou")}
        )
        fp, fn, tolerant = np.array(list(self._errors(rows))).T
        return rows.assign(fp=fp, fn=fn, tolerant_f=tolerant)

    def _errors(self, rows: pd.DataFrame) -> Iterator[tuple[int, int, float]]:
        for image, name, runs in zip(rows["image"], rows["object"], rows["mask"], strict=True):
            record = self.records[image]
            mask, ground_truth, void = (
                decode_rle(runs, record.shape),
                record.mask(name),
                record.void(),
            )
            _, fp, fn = count_pixels(mask[None], ground_truth, void)[:, 0]
            yield fp, fn, tolerant_f(mask, ground_truth, void)

    @property
    def near_misses(self) -> pd.Series:
        """Mark the poor masks that are only off by a few pixels at the edge."""
        iou = self.outcomes["iou"]
        return (iou > 0) & (iou < POOR_IOU) & (self.outcomes["tolerant_f"] >= NEAR_MISS_F)

    @cached_property
    def kinds(self) -> dict[str, pd.Series]:
        return difficulty_kinds(
            self.objects["size"], self.objects["cpr"], self.objects["separability"]
        )

    @cached_property
    def classes(self) -> dict[str, pd.Series]:
        """Mark the objects of each class, from the lowest IoU up. A lone class isn't listed."""
        means = self.outcomes.groupby("category")["iou"].mean().sort_values(kind="stable")
        names = means.index if len(means) > 1 else []
        return {name: self.objects["category"] == name for name in names}

    def mean(self, values: pd.Series | np.ndarray, among: pd.Series | None = None) -> Estimate:
        chosen = slice(None) if among is None else among.to_numpy()
        return self.bootstrap.mean(np.asarray(values)[chosen], self.objects[chosen])

    @property
    def has_intervals(self) -> bool:
        return self.objects["group"].nunique() >= MIN_N

    @cached_property
    def predicted_iou_auroc(self) -> Estimate:
        """Estimate the chance that SAM predicts a lower IoU for a poor mask than a good one."""
        is_good = (self.outcomes["iou"] >= POOR_IOU).to_numpy()
        predicted = self.outcomes["predicted_iou"].to_numpy()
        if min(is_good.sum(), (~is_good).sum()) < MIN_N or np.isnan(predicted).any():
            return Estimate(n=len(predicted))

        def statistics(drawn: Rows) -> list[float]:
            has_both = 0 < is_good[drawn].mean() < 1
            return [roc_auc_score(is_good[drawn], predicted[drawn]) if has_both else np.nan]

        return self.bootstrap.estimate(statistics, self.objects)[0]

    @property
    def clickers(self) -> list[str]:
        return [prompt for prompt in self.prompts if METHODS[prompt].is_interactive]

    def clicks(self, model: str, prompt: str) -> dict[float, tuple[Estimate, int]]:
        """Return the mean clicks to each goal, and how many objects never reach it."""
        rows = self.rows(model, prompt)
        return {
            goal: (self.mean(rows[name].fillna(MOST_CLICKS)), int(rows[name].isna().sum()))
            for name, goal in CLICK_GOALS.items()
        }
