"""The table and figure of the branching shapes, which vary width and branching apart."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from samscope.papers.limits.experiments.branching_shapes import LENGTHS, WIDTHS
from samscope.papers.limits.results import Results
from samscope.render.figures import COLOURS, MARKERS, Drawing, new_figure
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, cell, to_table

_SHAPES = ("bar", "winding", "tree")
_STATISTICS = {"miou": "iou", "contour_f": "contour_f"}
_SHORT, _LONG = (f"shape != 'bar' and length == {length}" for length in LENGTHS)
# Each effect is a draw's mean score on the first shapes, less that on the second.
_EFFECTS = {
    "tree_for_winding": ("shape == 'tree'", "shape == 'winding'"),
    "bending": (f"shape == 'winding' and {_SHORT}", "shape == 'bar'"),
    "thinning": (f"{_LONG} and width < {WIDTHS[-1]}", f"{_SHORT} and width > {WIDTHS[0]}"),
    "narrowing": (f"width < {WIDTHS[-1]}", f"width > {WIDTHS[0]}"),
    "lengthening": (_LONG, _SHORT),
}


def with_conditions(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the shape, width and length that each object's name holds."""
    shape, width, length = (rows["object"].str.split("/").str[part] for part in range(3))
    return rows.assign(shape=shape, width=width.astype(int), length=length.astype(int))


def by_shape(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate the mean scores of each shape, and the paired effect of each change."""
    return to_table(_cells(results, bootstrap))


def _cells(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    [dataset], scores = results.datasets, with_conditions(results.rescored)
    for model, (statistic, score) in product(results.models, _STATISTICS.items()):
        rows = scores[scores["model"] == model]
        for length, width, shape in product(LENGTHS, WIDTHS, _SHAPES):
            part = rows.query("length == @length and width == @width and shape == @shape")
            if len(part):
                keys = {"length": length, "width": width, "shape": shape, "effect": ""}
                estimate = bootstrap.mean(part[score], part)
                yield cell(
                    estimate, part, dataset=dataset, model=model, **keys, statistic=statistic
                )
        for effect, sides in _EFFECTS.items():
            first, second = (
                rows.query(side).groupby(["dataset", "group"])[score].mean() for side in sides
            )
            estimate = bootstrap.mean(first - second, first.index.to_frame(index=False))
            keys = {"length": "", "width": "", "shape": "", "effect": effect}
            yield cell(
                estimate,
                rows,
                dataset=dataset,
                model=model,
                **keys,
                statistic=f"{statistic}_change",
            )


def draw_by_width(table: pd.DataFrame) -> Drawing:
    """Plot each shape's scores against its width."""
    models = table["model"].unique()
    figure = new_figure(height=0.6 + 1.5 * len(models))
    grid = figure.subplots(len(models), 4, sharex=True, sharey=True, squeeze=False)
    for axes, (model, statistic, length) in zip(
        grid.flat, product(models, _STATISTICS, LENGTHS), strict=True
    ):
        panel = table[(table["model"] == model) & (table["statistic"] == statistic)]
        for shape, colour, marker in zip(_SHAPES, COLOURS, MARKERS, strict=False):
            curve = panel[(panel["length"] == str(length)) & (panel["shape"] == shape)]
            widths = curve["width"].astype(int)
            style = {"color": colour, "marker": marker, "label": label(shape)}
            # Hollow and thin, since the curves may coincide.
            axes.plot(widths, curve["value"], fillstyle="none", linewidth=0.8, **style)
            axes.fill_between(
                widths, curve["ci_low"], curve["ci_high"], color=colour, alpha=0.15, linewidth=0
            )
        axes.set(xscale="log", ylim=(0, 1.05), xlabel="Width (px)", ylabel=label(model))
        if model == models[0]:
            axes.set_title(f"{label(statistic)}, {length} px long")
        axes.set_xticks(WIDTHS, map(str, WIDTHS))
        axes.minorticks_off()
        axes.label_outer()
        axes.grid()
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    note = (
        f"Means over {table['n'].max()} draws, with 95% intervals where there are five or more. At "
        "one width and length, the shapes have the same area and textures."
    )
    return Drawing(figure, table["stand_ins"], note)
