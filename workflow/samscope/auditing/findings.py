"""The statistics of an audit's report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from samscope.auditing.recommendation import Recommendation, Setting, recommend
from samscope.auditing.thresholds import CLICK_GOALS, NEAR_MISS_F, POOR_IOU
from samscope.core.masks import decode_rle
from samscope.datasets.object_set import ImageRecord
from samscope.measures.objects import kinds_of
from samscope.methods.boundary_metrics import tolerant_f
from samscope.methods.registry import METHODS
from samscope.methods.scores import CHOICES, count_pixels
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate, Rows


@dataclass(frozen=True)
class Findings:
    """`scores` has a row for each model, prompt and object. `records` are by their names."""

    objects: pd.DataFrame
    scores: pd.DataFrame
    records: Mapping[str, ImageRecord]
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

    @property
    def settings(self) -> list[Setting]:
        return [Setting(*each) for each in product(self.models, self.prompts, CHOICES)]

    def ious(self, setting: Setting) -> np.ndarray:
        return self.rows(setting.model, setting.prompt)[f"iou_{setting.mask}"].to_numpy(float)

    @cached_property
    def recommended(self) -> Recommendation:
        ious = {each: self.ious(each) for each in self.settings}
        return recommend(ious, self.objects, self.bootstrap)

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Each object under the recommended setting, which the rest of the answer is about."""
        model, prompt, mask = self.recommended.setting
        rows = self.rows(model, prompt)
        rows = rows.assign(**{name: rows[f"{name}_{mask}"] for name in ("iou", "mask", "rating")})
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
        iou = self.outcomes["iou"]
        return (iou > 0) & (iou < POOR_IOU) & (self.outcomes["tolerant_f"] >= NEAR_MISS_F)

    @cached_property
    def kinds(self) -> dict[str, pd.Series]:
        return kinds_of(self.objects["size"], self.objects["cpr"], self.objects["separability"])

    @cached_property
    def classes(self) -> dict[str, pd.Series]:
        """Which objects are of each class, from the lowest IoU up. One class alone is none."""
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
    def rating_auroc(self) -> Estimate:
        """The chance that SAM rates a poor mask below a good one."""
        is_good = (self.outcomes["iou"] >= POOR_IOU).to_numpy()
        rating = self.outcomes["rating"].to_numpy()
        if min(is_good.sum(), (~is_good).sum()) < MIN_N:
            return Estimate(n=len(rating))

        def statistics(drawn: Rows) -> list[float]:
            has_both = 0 < is_good[drawn].mean() < 1
            return [roc_auc_score(is_good[drawn], rating[drawn]) if has_both else np.nan]

        return self.bootstrap.estimate(statistics, self.objects)[0]

    @property
    def clickers(self) -> list[str]:
        return [prompt for prompt in self.prompts if METHODS[prompt].is_interactive]

    def clicks(self, model: str, prompt: str) -> dict[float, tuple[Estimate, int]]:
        """For each goal, the mean clicks, and the objects that miss it and count as the most."""
        rows = self.rows(model, prompt)
        return {
            goal: (self.mean(rows[name].fillna(MOST_CLICKS)), int(rows[name].isna().sum()))
            for name, goal in CLICK_GOALS.items()
        }
