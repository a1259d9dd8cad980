"""The look that all figures share, and how they are saved."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import matplotlib
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure

from samscope.core.atomic import atomic
from samscope.core.stand_ins import merge_stand_ins
from samscope.render.labels import label

PAGE_WIDTH = 7.0  # Inches: both columns of a conference paper.
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>"
_FOOTER_CHARACTERS_PER_INCH = 22

matplotlib.rcParams.update(
    {
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 8,
        "font.size": 8,
        "legend.fontsize": 7,
        "legend.frameon": False,
        "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
        "text.parse_math": False,  # A file's name may hold dollar signs.
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
    }
)

_AXIS_LABELS = {"separability": "Textural separability"}


@dataclass(frozen=True)
class Drawing:
    """A figure, the stand-ins behind what it shows, and its footnote."""

    figure: Figure
    stand_ins: Iterable[str]
    note: str


def new_figure(height: float) -> Figure:
    return Figure(figsize=(PAGE_WIDTH, height), layout="constrained")


def save_figure(drawing: Drawing, png: Path) -> None:
    """Write `png` and the PDF beside it, with the note and any stand-ins in a footer."""
    figure, labels = drawing.figure, merge_stand_ins(drawing.stand_ins)
    footer = [drawing.note, labels and f"Stand-ins, not the paper's: {labels}."]
    width = int(figure.get_figwidth() * _FOOTER_CHARACTERS_PER_INCH)
    lines = [line for text in footer for line in textwrap.wrap(text, width)]
    figure.text(0.005, -0.005, "\n".join(lines), size=6, color="0.3", va="top")
    for path in (png, png.with_suffix(".pdf")):
        # Without a date, the same results give the same file.
        metadata = {"CreationDate": None} if path.suffix == ".pdf" else None
        with atomic(path) as draft:
            figure.savefig(draft, dpi=300, bbox_inches="tight", metadata=metadata)


def scatter_grid(points: pd.DataFrame, columns: int) -> Figure:
    """Draw a plot for each `panel` and `x_metric`, with a colour and marker for each `series`."""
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
