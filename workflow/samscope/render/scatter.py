"""A grid of scatter plots, drawn from the same tidy points that its CSV file holds."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from samscope.render.figures import COLOURS, MARKERS, new_figure
from samscope.render.labels import label

_AXIS_LABELS = {"separability": "Textural separability"}


def scatter_grid(points: pd.DataFrame, columns: int) -> Figure:
    """One plot for each `panel` and `x_metric`, with a colour and marker for each `series`."""
    panels = points.groupby(["panel", "x_metric"], sort=False)
    rows = -(-panels.ngroups // columns)
    figure = new_figure(height=0.35 + 2.2 * rows)
    styles = dict(zip(points["series"].unique(), zip(cycle(COLOURS), cycle(MARKERS)), strict=False))
    handles = {}
    for position, ((title, x_metric), panel) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, position)
        y_metric = panel["y_metric"].iloc[0]
        is_crowded = len(panel) > 300
        for name, series in panel.groupby("series", sort=False):
            colour, marker = styles[name]
            handles[label(str(name))] = axes.scatter(
                series["x"],
                series["y"],
                s=4 if is_crowded else 16,
                color=colour,
                marker=marker,
                alpha=0.5 if is_crowded else 0.8,
                linewidths=0,
                rasterized=is_crowded,
            )
        axes.set(title=title, xlabel=_axis_label(str(x_metric)), ylabel=_axis_label(y_metric))
        axes.locator_params(axis="x", nbins=5)
        axes.grid(color="0.92", linewidth=0.6)
        axes.set_axisbelow(True)
        if y_metric == "iou":
            axes.set_ylim(-0.02, 1.02)
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=min(len(handles), 5))
    return figure


def _axis_label(metric: str) -> str:
    return _AXIS_LABELS.get(metric, label(metric))
