"""The points of the Limits paper's scatter plots."""

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd

from samscope.analysis.correlation import Values, in_groups_of_five
from samscope.analysis.results import Results
from samscope.metrics.settings import CPR, DOGD, Setting
from samscope.report.labels import label
from samscope.stand_ins import merge_stand_ins

_ROLE_TITLES = {
    "synthetic": "Synthetic objects",
    "detailed": "Detailed objects",
    "instances": "Irregular instances",
    "low_contrast": "Low-contrast objects",
}


def iou_against(results: Results, settings: Sequence[Setting]) -> Iterator[pd.DataFrame]:
    """The points that the tables correlate: synthetic objects, or real ones in groups of five."""
    for model, setting, role in product(results.models, settings, results.roles):
        for series, rows in _series(results, role, results.outcomes.query("model == @model")):
            rows = rows.dropna(subset=setting.column)
            x, y = rows[setting.column].to_numpy(), rows["iou"].to_numpy()
            if role != "synthetic":
                x, y = in_groups_of_five(x, y)
            panel = f"{_ROLE_TITLES[role]}, {label(model)}"
            yield _points(panel, series, {setting.metric: x, "iou": y}, rows)


def dogd_against_cpr(results: Results) -> Iterator[pd.DataFrame]:
    objects = results.distinct_objects.dropna(subset=[CPR.column, DOGD.column])
    for role in results.roles:
        for series, rows in _series(results, role, objects):
            axes = {setting.metric: rows[setting.column].to_numpy() for setting in (CPR, DOGD)}
            yield _points(_ROLE_TITLES[role], series, axes, rows)


def _series(results: Results, role: str, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each data set, or each source of a synthetic one."""
    for dataset in results.roles[role]:
        for origin, series in rows[rows["dataset"] == dataset].groupby("origin"):
            yield str(origin) or dataset, series


def _points(panel: str, series: str, axes: dict[str, Values], rows: pd.DataFrame) -> pd.DataFrame:
    (x_metric, x), (y_metric, y) = axes.items()
    keys = {"panel": panel, "series": series, "x_metric": x_metric, "y_metric": y_metric}
    return pd.DataFrame({**keys, "x": x, "y": y, "stand_ins": merge_stand_ins(rows["stand_ins"])})
