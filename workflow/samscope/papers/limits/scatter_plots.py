"""The Limits paper's scatter plots."""

from collections.abc import Iterator, Sequence
from itertools import product

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.stand_ins import merge_stand_ins
from samscope.measures.settings import CPR, DOGD, Setting
from samscope.papers.limits.results import Results
from samscope.render.figures import Drawing
from samscope.render.labels import label
from samscope.render.scatter import scatter_grid
from samscope.stats.correlation import Values, in_groups_of_five
from samscope.stats.estimates import Bootstrap

_ROLE_TITLES = {
    "synthetic": "Synthetic objects",
    "detailed": "Detailed objects",
    "instances": "Irregular instances",
    "low_contrast": "Low-contrast objects",
}


def iou_against(results: Results, _: Bootstrap, settings: Sequence[Setting]) -> pd.DataFrame:
    """The points that the tables correlate: synthetic objects, or real ones in groups of five."""
    parts = []
    for model, setting, role in product(results.models, settings, results.roles):
        for series, rows in _series(results, role, results.outcomes.query("model == @model")):
            if rows.empty:  # The model is kept off this data set.
                continue
            rows = rows.dropna(subset=setting.column)
            x, y = rows[setting.column].to_numpy(), rows["iou"].to_numpy()
            if role != "synthetic":
                x, y = in_groups_of_five(x, y)
            panel = f"{_ROLE_TITLES[role]}, {label(model)}"
            parts.append(_points(panel, series, {setting.metric: x, "iou": y}, rows))
    return _joined(parts)


def dogd_against_cpr(results: Results, _: Bootstrap) -> pd.DataFrame:
    objects = results.distinct_objects.dropna(subset=[CPR.column, DOGD.column])
    parts = []
    for role in results.roles:
        for series, rows in _series(results, role, objects):
            axes = {setting.metric: rows[setting.column].to_numpy() for setting in (CPR, DOGD)}
            parts.append(_points(_ROLE_TITLES[role], series, axes, rows))
    return _joined(parts)


def draw_scatter(points: pd.DataFrame, note: str, columns: int = 2) -> Drawing:
    return Drawing(scatter_grid(points, columns), points["stand_ins"], note)


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not (filled := [part for part in parts if len(part)]):
        raise InputError("The plot has no point: its metric is undefined for every object.")
    return pd.concat(filled, ignore_index=True)


def _series(results: Results, role: str, rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each data set, or each source of a synthetic one."""
    for dataset in results.roles[role]:
        for origin, series in rows[rows["dataset"] == dataset].groupby("origin"):
            yield str(origin) or dataset, series


def _points(panel: str, series: str, axes: dict[str, Values], rows: pd.DataFrame) -> pd.DataFrame:
    (x_metric, x), (y_metric, y) = axes.items()
    keys = {"panel": panel, "series": series, "x_metric": x_metric, "y_metric": y_metric}
    return pd.DataFrame({**keys, "x": x, "y": y, "stand_ins": merge_stand_ins(rows["stand_ins"])})
