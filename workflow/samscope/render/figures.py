"""Figures: their shared look, grids of scatter plots, and galleries of photos, masks and errors."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.figure import Figure
from PIL import Image

from samscope.core.file_io import atomic
from samscope.core.images import RGB
from samscope.core.masks import Mask, fit_longest_side, resize_mask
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

ERROR_KEY = "Predictions: white is right, orange is added, blue is missed."
_TILE_SIDE = 512
# By 2 * predicted + true: background, missed, added, right.
_ERROR_COLOURS = np.array([(0, 0, 0), (86, 180, 233), (230, 120, 0), (255, 255, 255)], np.uint8)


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


@dataclass(frozen=True)
class Tile:
    """One image of a gallery. Without pixels, it is a gap in the grid."""

    pixels: RGB | None = None
    title: str = ""


def photo_tile(photo: RGB, title: str = "", outline: Mask | None = None) -> Tile:
    """Make a tile of a photo, with the `outline` of any mask drawn on it."""
    height, width = fit_longest_side(photo.shape, _TILE_SIDE)
    pixels = np.array(Image.fromarray(photo).resize((width, height), Image.Resampling.LANCZOS))
    if outline is not None:
        inside = resize_mask(outline, (height, width))
        distance = cv2.distanceTransform((~inside).astype(np.uint8), cv2.DIST_L2, 3)
        # Yellow edged with black shows on any photo.
        pixels[~inside & (distance <= 5)] = (0, 0, 0)
        pixels[~inside & (distance <= 3)] = (255, 235, 0)
    return Tile(pixels, title)


def mask_tile(mask: Mask, title: str = "") -> Tile:
    return error_tile(mask, mask, title)


def error_tile(predicted: Mask, ground_truth: Mask, title: str = "") -> Tile:
    """Make a tile that colours a prediction's right, added and missed pixels."""
    return photo_tile(_ERROR_COLOURS[2 * predicted.astype(np.uint8) + ground_truth], title)


def with_points(tile: Tile, points: np.ndarray, labels: Sequence[int]) -> Tile:
    """Mark (x, y) points, given as shares of the width and height, by colour and by shape."""
    assert tile.pixels is not None
    pixels = tile.pixels.copy()
    for point, includes in zip(points * pixels.shape[1::-1], labels, strict=True):
        centre = int(point[0]), int(point[1])
        if includes:
            cv2.circle(pixels, centre, 9, (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
            cv2.circle(pixels, centre, 7, (0, 200, 90), cv2.FILLED, cv2.LINE_AA)
        else:
            for colour, width in (((255, 255, 255), 7), ((220, 0, 0), 3)):
                cv2.drawMarker(pixels, centre, colour, cv2.MARKER_TILTED_CROSS, 14, width)
    return Tile(pixels, tile.title)


def gallery(rows: Sequence[Sequence[Tile]], row_titles: Sequence[str] = ()) -> Figure:
    """Draw rows of tiles as one figure."""
    columns = max(map(len, rows))
    side = min(PAGE_WIDTH / columns, 2.3)
    aspects = [max(map(_aspect, row)) for row in rows]
    title_lines = sum(max(len(tile.title.splitlines()) for tile in row) for row in rows)
    figure = new_figure(height=side * sum(aspects) + 0.14 * title_lines)
    figure.set_figwidth(side * columns + (0.2 if row_titles else 0))
    figure.set_layout_engine("constrained", w_pad=0.015, h_pad=0.02, wspace=0, hspace=0)
    grid = figure.add_gridspec(len(rows), columns, height_ratios=aspects)
    for row, tiles in enumerate(rows):
        for column, tile in enumerate(tiles):
            axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[], frame_on=False)
            if tile.pixels is not None:
                axes.imshow(tile.pixels, interpolation_stage="data")
                axes.set_title(tile.title, size=6.5, pad=2)
            if row_titles and column == 0:
                axes.set_ylabel(row_titles[row], size=7, labelpad=2)
    return figure


def _aspect(tile: Tile) -> float:
    """Return height over width, at most 1, so that a tall image doesn't make its row tall."""
    return 0.25 if tile.pixels is None else min(tile.pixels.shape[0] / tile.pixels.shape[1], 1)
