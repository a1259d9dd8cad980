"""The table and figure of `limits_stages`: each condition's IoU, and each stage's loss."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.scores import iou_of
from samscope.papers.limits.results import Results
from samscope.render.figures import Drawing, new_figure, series_styles
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, Rows, cell, to_table

_CONDITIONS = """grid probe_block probe_embedding tuned_decoder prompt_tokens many_points box
    painted probe_random probe_pixels filled_box"""
# The conditions that leave SAM as it is up to its grid, its encoder, its decoder and its prompt.
# The probe on a middle block is in none, since the decoder never sees that block.
_LEVELS = (
    ["grid"],
    ["probe_embedding", "tuned_decoder", "prompt_tokens", "many_points", "box"],
    ["prompt_tokens", "many_points", "box"],
    ["box"],
)
_STAGES = ("mask_grid", "encoder", "decoder", "prompt")


def by_condition(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Tabulate each condition's mean scores on the held-out images, and each stage's loss."""
    return to_table(_cells(results, bootstrap))


def _cells(results: Results, bootstrap: Bootstrap) -> Iterator[Cell]:
    scores = read_shards(results.stages, OBJECT_KEY)
    tp, fp, fn = (scores[name] for name in ("tp", "fp", "fn"))
    scores = scores.assign(
        miou=iou_of(tp, fp, fn), precision=tp / (tp + fp).clip(lower=1), recall=tp / (tp + fn)
    )
    for dataset, model in results.pairs:
        rows = scores[(scores["dataset"] == dataset) & (scores["model"] == model)]
        if rows.empty:  # A bundle may hold only some of the parts.
            continue
        about = {"dataset": dataset, "model": model}
        for condition in _CONDITIONS.split():
            part = rows[rows["condition"] == condition]
            for name in ("miou", "precision", "recall") if len(part) else ():
                estimate = bootstrap.mean(part[name], part)
                yield cell(estimate, part, **about, condition=condition, stage="", statistic=name)
        ious = rows.pivot(index=["dataset", "group"], columns="condition", values="miou")

        def losses(drawn: Rows, ious: pd.DataFrame = ious) -> list[float]:
            return stage_losses(dict(zip(ious, ious.to_numpy()[drawn].mean(axis=0), strict=True)))

        estimates = bootstrap.estimate(losses, ious.index.to_frame(index=False))
        for stage, estimate in zip(_STAGES, estimates, strict=True):
            yield cell(estimate, rows, **about, condition="", stage=stage, statistic="loss")


def stage_losses(mean_ious: dict[str, float]) -> list[float]:
    """Split the box's shortfall from an IoU of 1 among the grid, encoder, decoder and prompt."""
    best = [max(mean_ious[name] for name in level) for level in _LEVELS]
    return [above - below for above, below in pairwise([1, *best])]


def draw_conditions(table: pd.DataFrame) -> Drawing:
    """Plot each condition's mean IoU, with a panel for each data set."""
    shown = table[table["statistic"] == "miou"]
    conditions = [name for name in _CONDITIONS.split() if name in set(shown["condition"])]
    models, panels = list(shown["model"].unique()), shown.groupby("dataset", sort=False)
    figure, handles = new_figure(height=3.3), {}
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (dataset, panel) in zip(grid, panels, strict=True):
        for model, rows in panel.groupby("model", sort=False):
            index = models.index(model)
            places = rows["condition"].map(conditions.index) + 0.22 * (
                index - (len(models) - 1) / 2
            )
            style = series_styles(models)[str(model)]
            axes.hlines(places, rows["ci_low"], rows["ci_high"], color=style["color"], lw=0.9)
            handles[label(str(model))] = axes.scatter(rows["value"], places, s=12, **style)
        axes.set(title=label(str(dataset)), xlabel="Mean IoU", xlim=(-0.02, 1.02))
        axes.grid()
        if "painted" in conditions:
            axes.axhline(conditions.index("painted") - 0.5, color="0.5", linewidth=0.6)
    grid[0].set_yticks(np.arange(len(conditions)), map(label, conditions))
    grid[0].invert_yaxis()
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles))
    note = (
        f"Means over {shown['n'].max()} held-out images, with 95% intervals where there are five "
        "or more. Every condition is given the object's box. The controls are below the line."
    )
    return Drawing(figure, table["stand_ins"], note)
