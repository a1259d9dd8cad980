"""The audit's report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.audit import causes, terms, thresholds
from samscope.audit.plots import scatter_plots
from samscope.audit.showcase import gallery
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import PAST_LIMIT
from samscope.datasets.skips import by_reason
from samscope.measures.difficulty import LOW_SEPARABILITY
from samscope.measures.settings import FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.feedback import MOST_CLICKS
from samscope.methods.scores import CHOICES
from samscope.render.templating import fill_page
from samscope.stats.estimates import MIN_N

_CONSTANTS = {
    "CHOICES": CHOICES,
    "FAILURE_IOU": FAILURE_IOU,
    "LOW_SEPARABILITY": LOW_SEPARABILITY,
    "MIN_IMAGES_TO_PREDICT": causes.MIN_IMAGES_TO_PREDICT,
    "MIN_N": MIN_N,
    "MIN_OBJECTS_TO_PREDICT": causes.MIN_OBJECTS_TO_PREDICT,
    "MOST_CLICKS": MOST_CLICKS,
    "TREE_LIKE_CPR": TREE_LIKE_CPR,
    # These bound the page's size.
    "MOST_CLASSES": 100,
    "MOST_REASONS": 50,
    "MOST_SKIPS": 20,
}


def render_page(
    template: Path, why: causes.Causes, skipped: pd.DataFrame, about: Mapping[str, Any]
) -> str:
    found, is_past_limit = why.found, skipped["reason"].str.startswith(PAST_LIMIT)
    problems = skipped[~is_past_limit][["image", "object", "reason"]]
    short_of_points = found.scores[found.scores["note"] != ""]
    return fill_page(
        template,
        **_CONSTANTS,
        **about,
        terms=terms,
        thresholds=thresholds,
        found=found,
        why=why,
        reference=causes.reference(),
        scatter_plots=scatter_plots,
        gallery=None if found.objects.empty else gallery(found),
        skipped=by_reason(problems.itertuples(index=False)),
        past_limit=int(is_past_limit.sum()),
        short_of_points=short_of_points.groupby(["image", "object"]).ngroups,
        stand_ins=merge_stand_ins([*found.objects["stand_ins"], *found.scores["stand_ins"]]),
    )
