"""The audit's report."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from samscope.auditing import answer as terms
from samscope.auditing import causes, thresholds
from samscope.auditing.answer import MEASURES
from samscope.auditing.gallery import gallery
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import PAST_LIMIT
from samscope.datasets.summary import by_reason
from samscope.measures.objects import LOW_SEPARABILITY
from samscope.measures.registry import FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.scores import CHOICES
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.render.figures import COLOURS
from samscope.render.html import data_address, fill_page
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

_AXES = {
    "cpr": "CPR (higher is thinner)",
    "dogd": "DoGD (lower is more branched)",
    "separability": "Separability (lower is fainter)",
    "size": "Size (pixels, at 1024 across)",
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


def scatter_plots(rows: pd.DataFrame) -> dict[str, str]:
    """IoU against each predictor. Apart, so that they can wrap on a narrow screen."""
    plots = {}
    for name, title in MEASURES.items():
        figure = Figure(figsize=(2.5, 2.2), layout="constrained")
        scale = "log" if name == "size" else "linear"
        axes = figure.add_subplot(
            xlabel=_AXES[name], ylabel="IoU", ylim=(-0.03, 1.03), xscale=scale
        )
        size, opacity = (3, 0.3) if len(rows) > 300 else (14, 0.75)
        axes.scatter(rows[name], rows["iou"], size, COLOURS[0], alpha=opacity, linewidths=0)
        if name == "size":  # Log ticks are written as maths, which our figures don't parse.
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter("")
        else:
            axes.locator_params(axis="x", nbins=4)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=200)
        plots[title] = data_address(buffer, "png")
    return plots
