"""Make one of the Limits paper's scatter plots, and the table of its points."""

from pathlib import Path
from typing import Any

import pandas as pd

from samscope.analysis.limits_points import dogd_against_cpr, iou_against
from samscope.analysis.results import Results
from samscope.errors import InputError
from samscope.metrics.settings import CPR, DOGD, SEPARABILITY
from samscope.report.figures import save_figure
from samscope.report.scatter import scatter_grid
from samscope.report.spreadsheet import write_csv

_GROUPED = "Each point averages five objects, in order of the metric."

# The points, the number of columns, and a note.
_PLOTS = {
    "figure4": (lambda results: iou_against(results, [CPR, DOGD]), 2, "Each point is an object."),
    "figure5": (lambda results: iou_against(results, [CPR, DOGD]), 2, _GROUPED),
    "figure10": (lambda results: iou_against(results, [SEPARABILITY]), 2, _GROUPED),
    "figure13": (dogd_against_cpr, 3, "Each point is an object."),
}


def run(
    shapes: list[Path],
    textures: list[Path],
    scores: list[Path],
    votes: list[Path],
    figure: Path,
    numbers: Path,
    *,
    name: str,
    cast: dict[str, Any],
) -> None:
    results = Results(**cast, shapes=shapes, textures=textures, scores=scores, votes=votes)
    query, columns, note = _PLOTS[name]
    parts = [part for part in query(results) if len(part)]
    if not parts:
        raise InputError(f"limits_{name} has no point: its metric is undefined for every object.")
    points = pd.concat(parts, ignore_index=True)
    write_csv(numbers, points)
    save_figure(scatter_grid(points, columns), figure, points["stand_ins"], note)
