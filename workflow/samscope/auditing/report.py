"""The files of an audit: its three tables, its answer, and the report's page with its plots."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from samscope.auditing.answer import MEASURES, PROMPTS, explanation, left_out, trained_on, verdict
from samscope.auditing.causes import (
    MIN_IMAGES_TO_PREDICT,
    MIN_OBJECTS_TO_PREDICT,
    Causes,
    reference,
)
from samscope.auditing.evaluation import OBJECT_COLUMNS, SCORE_COLUMNS, SEED, scores_table
from samscope.auditing.findings import FAIR_IOU, GOOD_IOU, Findings
from samscope.auditing.gallery import gallery
from samscope.auditing.next_steps import next_steps
from samscope.auditing.request import AuditRequest
from samscope.core.file_io import write_json, write_text
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import write_csv
from samscope.datasets.object_set import PAST_LIMIT, ImageRecord
from samscope.datasets.reading import by_reason
from samscope.measures.objects import LOW_SEPARABILITY
from samscope.measures.registry import FAILURE_IOU, TREE_LIKE_CPR
from samscope.methods.scores import CHOICES, Row
from samscope.methods.simulated_clicks import MOST_CLICKS
from samscope.models.weights import Weights
from samscope.render.figures import COLOURS
from samscope.render.html import data_url, render_template
from samscope.stats.estimates import MIN_N, Bootstrap

_CONSTANTS = {
    "CHOICES": CHOICES,
    "FAILURE_IOU": FAILURE_IOU,
    "FAIR_IOU": FAIR_IOU,
    "GOOD_IOU": GOOD_IOU,
    "MEASURES": MEASURES,
    "PROMPTS": PROMPTS,
    "LOW_SEPARABILITY": LOW_SEPARABILITY,
    "MIN_IMAGES_TO_PREDICT": MIN_IMAGES_TO_PREDICT,
    "MIN_N": MIN_N,
    "MIN_OBJECTS_TO_PREDICT": MIN_OBJECTS_TO_PREDICT,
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


def write_report(
    folder: Path,
    request: AuditRequest,
    models: Sequence[Weights],
    records: Sequence[ImageRecord],
    objects: pd.DataFrame,
    rows: Sequence[Row],
    skipped: pd.DataFrame,
    ran_on: Mapping[str, str],
) -> None:
    """Work out an audit's answer from its scores, and write all of its files to `folder`."""
    scores, by_name = scores_table(rows), {record.image: record for record in records}
    bootstrap = Bootstrap(seed=SEED, student=True)
    found = Findings(objects, scores, by_name, request.models, request.prompts, bootstrap)
    causes = Causes(found)
    warnings = trained_on(found, {each.name: each.tuned_on for each in models})
    opening, details = [*verdict(found), *warnings, *left_out(skipped)], explanation(found, causes)
    steps = next_steps(found, request, {each.name: each.source for each in models if each.tuned})
    about = {"title": request.files.images.resolve().name, "points": request.points, "run": ran_on}
    page = render_page(
        causes, skipped, about | {"opening": opening, "details": details, "steps": steps}
    )
    summary = {
        **(_verdicts(found, causes) if len(objects) else {"recommended": None, "causes": []}),
        "summary": opening,
        "answer": [*opening, *details],
        "next": [step._asdict() for step in steps],
        "objects": len(objects),
    }
    write_csv(folder / "objects.csv", objects[OBJECT_COLUMNS])
    write_csv(folder / "scores.csv", scores[SCORE_COLUMNS])
    write_csv(folder / "skipped.csv", skipped)
    write_json(folder / "answer.json", summary)
    write_text(folder / "report.html", page)


def _verdicts(found: Findings, causes: Causes) -> dict[str, Any]:
    choice = found.recommended
    figures = {
        "iou": found.outcomes["iou"].mean(),
        "ci_low": choice.iou.ci_low,
        "ci_high": choice.iou.ci_high,
        "held_out_iou": choice.held_out.value,
    }
    numbers = {name: None if math.isnan(x) else round(x, 6) for name, x in figures.items()}
    return {
        "recommended": choice.setting._asdict() | numbers | {"is_winner": choice.is_winner},
        "ties": [each._asdict() for each in choice.ties],
        "causes": causes.named,
    }


def render_page(why: Causes, skipped: pd.DataFrame, about: Mapping[str, Any]) -> str:
    """Fill in the report's page. `about` has its title, its answer and how the audit ran."""
    found, is_past_limit = why.found, skipped["reason"].str.startswith(PAST_LIMIT)
    problems = skipped[~is_past_limit][["image", "object", "reason"]]
    short_of_points = found.scores[found.scores["note"] != ""]
    return render_template(
        Path(__file__).with_name("report.html.jinja"),
        **_CONSTANTS,
        **about,
        found=found,
        why=why,
        reference=reference(),
        scatter_plots=scatter_plots,
        gallery=None if found.objects.empty else gallery(found),
        skipped=by_reason(problems.itertuples(index=False)),
        past_limit=int(is_past_limit.sum()),
        short_of_points=short_of_points.groupby(["image", "object"]).ngroups,
        stand_ins=merge_stand_ins([*found.objects["stand_ins"], *found.scores["stand_ins"]]),
    )


def scatter_plots(rows: pd.DataFrame) -> dict[str, str]:
    """Plot IoU against each measure, in separate images that can wrap on a narrow screen."""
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
        plots[title] = data_url(buffer, "png")
    return plots
