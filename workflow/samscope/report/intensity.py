"""Figure 8: separability and IoU against the intensity of style transfer."""

import pandas as pd
from matplotlib.figure import Figure

from samscope.report.figures import MARKERS, new_figure
from samscope.report.labels import label


def intensity_curves(table: pd.DataFrame) -> Figure:
    shown = table[table["statistic"].isin(["separability", "miou"])]
    panels = shown.groupby(["statistic", "model"], sort=False)
    figure = new_figure(height=2.6)
    for axes, ((statistic, model), panel) in zip(
        figure.subplots(1, len(panels)), panels, strict=True
    ):
        for marker, (name, curve) in zip(
            MARKERS, panel.groupby("composite", sort=False), strict=False
        ):
            intensity = curve["intensity"].astype(int)
            axes.plot(intensity, curve["value"], marker=marker, markersize=3.5, label=label(name))
            axes.fill_between(intensity, curve["ci_low"], curve["ci_high"], alpha=0.15, linewidth=0)
        axes.set(title=label(model), ylabel=label(statistic), xticks=intensity)
        axes.set_xlabel("Intensity (α from 1 to 4000)")
        axes.grid(color="0.92", linewidth=0.6)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
