"""The report's plots, as data addresses that live in the page itself."""

import io

import pandas as pd
from matplotlib.figure import Figure

from samscope.audit.terms import MEASURES
from samscope.render.closeups import data_address
from samscope.render.figures import COLOURS

_AXES = {
    "cpr": "CPR (higher is thinner)",
    "dogd": "DoGD (lower is more branched)",
    "separability": "Separability (lower is fainter)",
    "size": "Size (pixels, at 1024 across)",
}


def scatter_plots(rows: pd.DataFrame) -> dict[str, str]:
    """IoU against each predictor. Apart, so that they can wrap on a narrow screen."""
    plots = {}
    for name, title in MEASURES.items():
        figure = Figure(figsize=(2.5, 2.2), layout="constrained")
        scale = "log" if name == "size" else "linear"
        axes = figure.add_subplot(
            xlabel=_AXES[name], ylabel="IoU", ylim=(-0.03, 1.03), xscale=scale
        )
        size, opacity = (3, 0.3) if len(rows) > 300 else (14, 0.75)
        axes.scatter(rows[name], rows["iou"], size, COLOURS[0], alpha=opacity, linewidths=0)
        if name == "size":  # Log ticks are written as maths, which our figures don't parse.
            axes.xaxis.set_major_formatter("{x:,.0f}")
            axes.xaxis.set_minor_formatter("")
        else:
            axes.locator_params(axis="x", nbins=4)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=200)
        plots[title] = data_address(buffer, "png")
    return plots
