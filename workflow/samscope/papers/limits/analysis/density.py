"""The table and figure of `limits_density`: when SAM fills gaps, and whether magnifying helps."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.papers.limits.experiments.dense_shapes import CONTRASTS, PATTERNS
from samscope.papers.limits.results import Results
from samscope.render.figures import COLOURS, MARKERS, Drawing, new_figure
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, Rows, cell, to_table

_KEYS = ["dataset", "model", "selection", "pattern", "contrast", "width", "gap", "zoom"]
_STATISTICS = {"miou": "iou", "filled_share": "filled_share"}
_NO_ONSET = "no onset where the filled share doesn't fall through a half"
_SELECTIONS = ("oracle", "confident", "grid")


def by_density(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate the scores of each lattice, the onset of filling, and the effect of magnifying."""
    scores, cells = read_shards(results.gaps, OBJECT_KEY), []
    for (dataset, model), selection in product(results.pairs, _SELECTIONS):
        about = {"dataset": dataset, "model": model, "selection": selection}
        rows = scores[(scores[list(about)] == list(about.values())).all(axis=1)]
        make = _lattice_cells if dataset in results.playing("lattices") else _crop_cells
        cells += [dict.fromkeys(_KEYS, "") | about | each for each in make(rows, bootstrap)]
    return to_table(cells)


def _lattice_cells(rows: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Cell]:
    pattern, contrast, width, gap = (rows["object"].str.split("/").str[part] for part in range(4))
    rows = rows.assign(width=width.astype(int), gap=gap.astype(int))
    for kind, level in product(PATTERNS, CONTRASTS):
        part, about = rows[(pattern == kind) & (contrast == level)], {"pattern": kind}
        about["contrast"] = level
        for (across, apart), each in part.groupby(["width", "gap"]):
            for name, column in _STATISTICS.items():
                estimate = bootstrap.mean(each[column], each)
                yield cell(estimate, each, **about, width=across, gap=apart, statistic=name)
        if len(part) and part["selection"].iloc[0] != "grid":
            values = part[["width", "gap", "filled_share"]].to_numpy(float)

            def onset(drawn: Rows, values: np.ndarray = values) -> tuple[float, float]:
                return fit_onset(*values[drawn].T)

            estimates = bootstrap.estimate(onset, part)
            for name, estimate in zip(("onset_gap", "onset_exponent"), estimates, strict=True):
                note = _NO_ONSET if np.isnan(estimate.value) else estimate.note
                yield cell(estimate, part, **about, statistic=name) | {"note": note}


def fit_onset(width: np.ndarray, gap: np.ndarray, filled: np.ndarray) -> tuple[float, float]:
    """Find the gap that is half filled at the middle width, and how it grows with the width.

    The filled share is fitted as a logistic function of the logarithms of gap and width. The onset
    is then a power of the width: its exponent is 0 for a fixed gap, and 1 for a fixed ratio. Both
    are NaN unless the fitted share falls through a half within the gaps that were tried.
    """
    logs = np.log([gap, width])
    centre = logs.mean(axis=1)
    inputs = np.column_stack([np.ones(len(gap)), logs.T - centre])
    # The penalty keeps the fit finite when the share jumps from 1 to 0.
    penalty, weights = 1e-4 * len(gap) * np.eye(3), np.zeros(3)
    for _ in range(25):
        share = expit(inputs @ weights)
        curvature = inputs.T * (share * (1 - share)) @ inputs + penalty
        weights += np.linalg.solve(curvature, inputs.T @ (filled - share) - penalty @ weights)
    offset, by_gap, by_width = weights
    if not (by_gap < 0 and logs[0].min() <= centre[0] - offset / by_gap <= logs[0].max()):
        return np.nan, np.nan
    return float(np.exp(centre[0] - offset / by_gap)), float(-by_width / by_gap)


def _crop_cells(rows: pd.DataFrame, bootstrap: Bootstrap) -> Iterator[Cell]:
    for (origin, part), (name, column) in product(rows.groupby("origin"), _STATISTICS.items()):
        scores = part.pivot(index=["dataset", "group"], columns="variant", values=column)
        frame, zoom = scores.index.to_frame(index=False), max(scores)
        for each in scores:
            estimate = bootstrap.mean(scores[each], frame)
            yield cell(estimate, part, dataset=origin, zoom=each, statistic=f"crop_{name}")
        estimate = bootstrap.mean(scores[zoom] - scores["1"], frame)
        yield cell(estimate, part, dataset=origin, zoom=zoom, statistic=f"crop_{name}_change")


def draw_filling(table: pd.DataFrame) -> Drawing:
    """Plot the filled share against the gap, with a curve for each width and contrast."""
    shown = table[(table["statistic"] == "filled_share") & (table["selection"] == "oracle")]
    models, widths, gaps = (shown[key].unique() for key in ("model", "width", "gap"))
    figure = new_figure(height=0.6 + 1.7 * len(models))
    grid = figure.subplots(len(models), len(PATTERNS), sharex=True, sharey=True, squeeze=False)
    for axes, (model, pattern) in zip(grid.flat, product(models, PATTERNS), strict=True):
        panel = shown[(shown["model"] == model) & (shown["pattern"] == pattern)]
        for (width, colour, marker), contrast in product(
            zip(widths, COLOURS, MARKERS, strict=False), CONTRASTS
        ):
            curve = panel[(panel["width"] == width) & (panel["contrast"] == contrast)]
            x, name = curve["gap"].astype(int), f"{width} px wide, {contrast} contrast"
            style = {"color": colour, "marker": marker, "markersize": 3.5, "label": name}
            if contrast == "low":
                axes.plot(x, curve["value"], ":", fillstyle="none", linewidth=0.9, **style)
                continue
            axes.plot(x, curve["value"], **style)
            axes.fill_between(x, curve["ci_low"], curve["ci_high"], color=colour, alpha=0.15, lw=0)
        axes.set(title=f"{label(pattern)}, {label(model)}", xscale="log", ylim=(-0.02, 1.02))
        axes.set(xlabel="Gap between lines (px)", ylabel="Share of gaps filled")
        axes.set_xticks(gaps.astype(int), gaps)
        axes.minorticks_off()
        axes.label_outer()
        axes.grid()
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=len(widths))
    note = (
        f"The oracle's mask for a box, as means over {shown['n'].max()} draws. At high contrast, "
        "bands are 95% intervals where there are five draws or more."
    )
    return Drawing(figure, shown["stand_ins"], note)
