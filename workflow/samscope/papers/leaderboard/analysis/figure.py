"""The leaderboard's figure: each model's mean IoU on each kind of object."""

import pandas as pd

from samscope.papers.leaderboard.inputs import CLICK_COUNT
from samscope.papers.leaderboard.results import FLOOR
from samscope.render.figures import COLOURS, Drawing, new_figure
from samscope.render.labels import label


def draw_scores(table: pd.DataFrame) -> Drawing:
    """Draw a panel for each kind of object, with a row for each model in the order of its rank."""
    scores = table[table["statistic"] == "miou"]
    models = [name for name in scores["model"].unique() if name != FLOOR]
    kinds = list(dict.fromkeys(["average", *scores["dataset"]]))
    figure = new_figure(height=0.95 + 0.19 * len(models))
    panels = figure.subplots(1, len(kinds), sharex=True, sharey=True)
    rows = range(len(models))
    for axes, kind in zip(panels, kinds, strict=True):
        cells = table[table["dataset"] == kind]
        ours, oracle = (
            cells[cells["statistic"] == name].set_index("model") for name in ("miou", "miou_oracle")
        )
        floor, ours = ours.at[FLOOR, "value"], ours.loc[models]
        axes.axvline(floor, color="0.4", linestyle=":", linewidth=1, label=label(FLOOR))
        hollow = {"markerfacecolor": "none", "markeredgewidth": 0.7, "color": COLOURS[1]}
        axes.plot(oracle.loc[models, "value"], rows, "D", ms=3.5, label="Oracle's mask", **hollow)
        axes.hlines(rows, ours["ci_low"], ours["ci_high"], color=COLOURS[0], linewidth=1)
        axes.plot(ours["value"], rows, "o", ms=3.5, color=COLOURS[0], label="A user's mask")
        axes.set(title=label(kind), xlim=(0, 1.03))
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.grid()
    panels[0].set_yticks(rows, map(label, models))
    panels[0].set_ylim(len(models) - 0.5, -0.5)
    figure.supxlabel("Mean IoU")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    note = (
        f"Generated objects, each prompted with its box and with {CLICK_COUNT} simulated clicks. "
        "Lines are 95% intervals."
    )
    return Drawing(figure, table["stand_ins"], note)
