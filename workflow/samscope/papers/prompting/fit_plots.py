"""The Prompting paper's Figure 4: correlations (a), and the regressions' R² (b)."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from samscope.render.figures import Drawing, new_figure
from samscope.render.labels import label

R_SQUARED_FLOOR = -0.5
_SPLITS = {"row": "Split by row, as in the paper", "image": "Split by image"}


def draw_fits(table: pd.DataFrame) -> Drawing:
    count = table["dataset"].nunique()
    bars_height = 1.6 + 0.24 * count
    figure = new_figure(height=4.2 + bars_height)
    halves = figure.add_gridspec(2, 1, height_ratios=[4.2, bars_height])
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    _correlations(top, table[table["statistic"] == "pearson_r"])
    scores = table[table["statistic"] == "r_squared"]
    grid = bottom.subplots(2, 3, sharex=True, sharey=True)
    panels = product({"1": "Linear", "2": "Quadratic"}.items(), scores["features"].unique())
    for axes, ((degree, title), features) in zip(grid.flat, panels, strict=True):
        _bars(axes, scores[(scores["degree"] == degree) & (scores["features"] == features)])
        axes.set_title(f"{title}, {features} features")
    bottom.suptitle("(b) R² on held-out prompts", size=9)
    bottom.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    note = f"R² is cut off at {R_SQUARED_FLOOR}. The CSV file has intervals, and explains each n/a."
    return Drawing(figure, table["stand_ins"], note)


def _correlations(figure: SubFigure, cells: pd.DataFrame) -> None:
    matrix = cells.pivot(index="features", columns="dataset", values="value")
    matrix = matrix.loc[cells["features"].unique(), cells["dataset"].unique()]
    axes = figure.subplots()
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(matrix):
        text = "n/a" if np.isnan(value) else f"{value:z.2f}"
        colour = "white" if abs(value) > 0.6 else "black"
        axes.text(column, row, text, ha="center", va="center", size=5, color=colour)
    names = [label(name) for name in matrix.columns]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(matrix)), [name.replace("_", " ") for name in matrix.index], size=6)
    figure.colorbar(image, label="Pearson's r", aspect=40, pad=0.02)
    figure.suptitle("(a) Each feature's correlation with IoU", size=9)


def _bars(axes: Axes, cells: pd.DataFrame) -> None:
    for offset, (split, name) in zip((-0.2, 0.2), _SPLITS.items(), strict=True):
        bars = cells[cells["split"] == split]
        positions = np.arange(len(bars)) + offset
        axes.barh(positions, bars["value"].clip(lower=R_SQUARED_FLOOR), 0.4, label=name)
        for position in positions[bars["value"].isna()]:
            axes.text(0.02, position, "n/a", va="center", size=5)
    axes.set_yticks(range(len(bars)), [label(name) for name in bars["dataset"]], size=6)
    axes.set(xlim=(R_SQUARED_FLOOR, 1), ylim=(len(bars) - 0.5, -0.5))
    axes.set_xticks([R_SQUARED_FLOOR, 0, 0.5, 1])
    axes.axvline(0, color="black", linewidth=0.6)
