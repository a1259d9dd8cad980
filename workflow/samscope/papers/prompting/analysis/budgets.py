"""IoU against the number of points, which is the same for the clicker and for every strategy."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import pandas as pd

from samscope.core.table_files import read_shards
from samscope.datasets.object_set import OBJECT_KEY
from samscope.methods.registry import FEEDBACK
from samscope.methods.scores import select
from samscope.papers.prompting.analysis.ious import mean_of_datasets
from samscope.papers.prompting.inputs import AVERAGES, MASKS, PAPER_STRATEGIES, averages_of
from samscope.papers.prompting.trials import Results, read_trials
from samscope.render.figures import COLOURS, MARKERS, Drawing, new_figure
from samscope.render.labels import label
from samscope.stats.estimates import Bootstrap, Cell, cell, to_table

# The statistics that each data set gets. The average over data sets gets all of them.
_OF_EACH_DATASET = ("miou", "miou_best_step", "exclusion_points")
_NO_OTHER_IMAGE = "a split is chosen on a data set's other images, and needs two"


def compare_on_budgets(results: Results, bootstrap: Bootstrap) -> pd.DataFrame:
    """Return each method's mean IoU, and its gap to the clicker, for each mask and budget."""
    splits, clicks = read_shards(results.budgets, OBJECT_KEY), read_trials(results.clicks)
    cells: list[Cell] = []
    for selection in [name for name in MASKS if name in set(clicks["chosen_for"])]:
        steps = clicks.query("inclusion == @FEEDBACK and chosen_for == @selection")
        clicker = clicks_at_budgets(select(steps, selection), sorted(set(splits["points"])))
        rows = pd.concat([clicker, choose_splits(select(splits, selection))])
        cells += _cells(rows, list(results.references), selection, bootstrap)
    return to_table(cells)


def clicks_at_budgets(steps: pd.DataFrame, budgets: Sequence[int]) -> pd.DataFrame:
    """Return the clicker's row after each number of clicks, with its `best_iou` up to then.

    A mask with no error left gets no more clicks, so its last row stands.
    """
    steps = steps.sort_values([*OBJECT_KEY, "step"])
    steps = steps.assign(best_iou=steps.groupby(OBJECT_KEY)["iou"].cummax())
    return pd.concat(
        steps[steps["step"] < points].groupby(OBJECT_KEY).tail(1).assign(points=points)
        for points in budgets
    )


def choose_splits(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep, for each object and budget, the split that is best on its data set's other images.

    The object's whole group is left out of the choice. A tie goes to fewer exclusion points.
    """
    candidate = ["dataset", "prompt", "points", "split"]
    every, own = (rows.groupby(keys)["iou"] for keys in (candidate, [*candidate, "group"]))
    others = every.transform("size") - own.transform("size")
    # Rounded, so that the object's own IoU can't break a tie through the subtraction.
    mean = ((every.transform("sum") - own.transform("sum")) / others.where(others > 0)).round(9)
    ranked = rows.assign(on_others=mean, iou=rows["iou"].where(others > 0))
    ranked = ranked.sort_values(["on_others", "split"], ascending=[False, True], kind="stable")
    return ranked.drop_duplicates([*OBJECT_KEY, "prompt", "points"]).sort_index()


def _by_object(rows: pd.DataFrame) -> pd.DataFrame:
    """Lay out a row for each object, and a column for each (statistic, strategy, points)."""
    rows = rows.assign(placed=rows["inclusion_points"] + rows["exclusion_points"])
    measures = ["iou", "best_iou", "exclusion_points", "placed"]
    wide = rows.pivot(index=[*OBJECT_KEY, "group"], columns=["prompt", "points"], values=measures)
    wide = wide.sort_index(axis=1)
    sources = [name for name in (FEEDBACK, *PAPER_STRATEGIES) if name in set(rows["prompt"])]
    sources += sorted(set(rows["prompt"]) - set(sources))
    ious = {name: wide["iou"][name] for name in sources}
    for key, names in averages_of(sources).items():
        ious[key] = sum(ious[name] for name in names) / len(names)
    best_step = wide["best_iou"][FEEDBACK]
    columns = {("miou", name): values for name, values in ious.items()}
    columns["miou_best_step", FEEDBACK] = best_step
    for name in [name for name in ious if name != FEEDBACK]:
        columns["miou_change", name] = ious[name] - ious[FEEDBACK]
        columns["miou_change_vs_best_step", name] = ious[name] - best_step
    for name in sources:
        columns["exclusion_points", name] = wide["exclusion_points"][name]
        columns["points_placed", name] = wide["placed"][name]
    return pd.concat(columns, axis=1).astype(float)


def _cells(
    rows: pd.DataFrame, datasets: Sequence[str], selection: str, bootstrap: Bootstrap
) -> Iterator[Cell]:
    """Yield each data set's cells, and then their average, in which each data set counts once."""
    table = _by_object(rows)
    labels = rows[["dataset", "prompt", "stand_ins"]].drop_duplicates()
    for dataset, members in [*((name, [name]) for name in datasets), ("average", datasets)]:
        part = table[table.index.isin(members, level="dataset")]
        if dataset != "average":
            part = part[list(_OF_EACH_DATASET)]
        for (statistic, strategy, points), estimate in mean_of_datasets(part, bootstrap).items():
            sources = [*AVERAGES.get(strategy, [strategy]), *[FEEDBACK] * ("change" in statistic)]
            used = labels[labels["dataset"].isin(members) & labels["prompt"].isin(sources)]
            if np.isnan(estimate.value):
                estimate = replace(estimate, note=_NO_OTHER_IMAGE)
            keys = {"dataset": dataset, "model": rows["model"].iloc[0], "selection": selection}
            yield cell(
                estimate, used, **keys, strategy=strategy, points=points, statistic=statistic
            )


def draw_budgets(table: pd.DataFrame) -> Drawing:
    """Draw mean IoU against the number of points, with a panel for each mask."""
    average = table[(table["dataset"] == "average") & ~table["strategy"].isin(AVERAGES)]
    average = average.assign(points=average["points"].astype(int))
    figure = new_figure(height=2.7)
    masks = average["selection"].unique()
    [panels] = figure.subplots(1, len(masks), sharey=True, squeeze=False)
    for axes, selection in zip(panels, masks, strict=True):
        cells = average[average["selection"] == selection]
        styles = zip(cycle(COLOURS[:-1]), cycle(MARKERS))
        for name, curve in cells[cells["statistic"] == "miou"].groupby("strategy", sort=False):
            colour, marker = ("black", "") if name == FEEDBACK else next(styles)
            style = {
                "color": colour,
                "marker": marker,
                "markersize": 2.5,
                "label": label(str(name)),
            }
            axes.plot("points", "value", data=curve, linewidth=1 if marker else 1.6, **style)
            if name == FEEDBACK:
                band = {"color": colour, "alpha": 0.1, "linewidth": 0}
                axes.fill_between(curve["points"], curve["ci_low"], curve["ci_high"], **band)
        best = cells[cells["statistic"] == "miou_best_step"]
        axes.plot(
            best["points"], best["value"], "k--", linewidth=1, label="Feedback, best step so far"
        )
        axes.set(title=f"{label(selection)} mask", xlabel="Points", xticks=best["points"])
        axes.grid()
    panels[0].set_ylabel("Mean IoU")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    note = (
        f"Means over data sets, with {average['n'].max()} objects in all. Every method is "
        "optimised for the panel's mask. The band is the clicker's 95% interval."
    )
    return Drawing(figure, average["stand_ins"], note)
