"""Figures: their shared look, grids of scatter plots, and galleries of photos, masks and errors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
import pandas as pd
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from samscope.core.file_io import atomic, write_text
from samscope.core.images import RGB
from samscope.core.masks import Mask, fit_longest_side, resize_mask
from samscope.core.stand_ins import GENERATED
from samscope.render.labels import label, stand_in_names, stand_ins_note
from samscope.render.latex import figure_float

# In inches: one column of a conference paper, both, and the room above a caption.
COLUMN_WIDTH, PAGE_WIDTH, PAGE_HEIGHT = 3.25, 6.875, 6.5
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>P"
_MOST_PANELS_IN_A_ROW = 4

matplotlib.rcParams.update(
    {
        "axes.axisbelow": True,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 8,
        "figure.labelsize": 8,
        "font.size": 8,
        "grid.color": "0.92",
        "grid.linewidth": 0.6,
        "legend.columnspacing": 1.2,
        "legend.fontsize": 7,
        "legend.frameon": False,
        "legend.handletextpad": 0.4,
        "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
        "text.parse_math": False,  # A file's name may hold dollar signs.
        "xtick.labelsize": 7,
        "ytick.labelsize": 7,
    }
)

ERROR_KEY = "Predictions: white is right, orange is added, blue is missed."
_TILE_SIDE = 512
# By 2 * predicted + true: background, missed, added, right.
_ERROR_COLOURS = np.array([(0, 0, 0), (86, 180, 233), (230, 120, 0), (255, 255, 255)], np.uint8)


@dataclass(frozen=True)
class Drawing:
    """A figure, the stand-ins behind what it shows, and a note for its caption."""

    figure: Figure
    stand_ins: Iterable[str]
    note: str


def new_figure(height: float, width: float = PAGE_WIDTH) -> Figure:
    """Make a figure of this size in inches, but no taller than a page allows."""
    return Figure(figsize=(width, min(height, PAGE_HEIGHT)), layout="constrained")


def series_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Give each series of a plot its own pair of a `color` and a `marker`."""
    styles = zip(dict.fromkeys(names), cycle(COLOURS), cycle(MARKERS), strict=False)
    return {name: {"color": colour, "marker": marker} for name, colour, marker in styles}


def save_figure(drawing: Drawing, about: str, png: Path) -> None:
    """Write `png`, and beside it the PDF, the caption as `.txt`, and a LaTeX float."""
    figure, stand_ins = drawing.figure, set(drawing.stand_ins)
    longest = 70 if figure.get_figwidth() > COLUMN_WIDTH else 55
    if mark := _stand_in_mark(stand_ins, longest):
        figure.text(0.995, 0, mark, size=7, style="italic", ha="right", va="top")
    for path in (png, png.with_suffix(".pdf")):
        # Without a date, the same results give the same file.
        metadata = {"CreationDate": None} if path.suffix == ".pdf" else None
        with atomic(path) as draft:
            figure.savefig(draft, dpi=300, bbox_inches="tight", pad_inches=0.01, metadata=metadata)
    caption = " ".join(filter(None, [about, drawing.note, stand_ins_note(stand_ins)]))
    write_text(png.with_suffix(".txt"), f"{caption}\n")
    share = min(figure.get_figwidth() / PAGE_WIDTH, 1)
    write_text(png.with_suffix(".tex"), figure_float(png.stem, caption, share))


def _stand_in_mark(labels: Iterable[str], longest: int) -> str:
    """Return the few words that mark a figure's stand-ins even where its caption is left off."""
    names = stand_in_names(labels)
    if any(GENERATED in name for name in names):
        return "Generated data"
    short = dict.fromkeys(name.partition(" (")[0] for name in names)
    mark = f"Stand-ins: {'; '.join(short)}" if names else ""
    return mark if len(mark) <= longest else "With stand-ins for the paper's data or settings"


def scatter_grid(points: pd.DataFrame, metrics_across: bool = False) -> Figure:
    """Draw a row of panels for each `x_metric`, with a colour and marker for each `series`.

    With `metrics_across`, each metric has a column instead. All panels share their vertical axis,
    and those of one metric their horizontal axis.
    """
    metrics, titles = (list(points[key].unique()) for key in ("x_metric", "panel"))
    subjects = [title.partition(", ")[0] for title in titles]
    titles.sort(key=lambda title: subjects.index(title.partition(", ")[0]))
    lines = math.ceil(len(titles) / _MOST_PANELS_IN_A_ROW)
    columns = len(metrics) if metrics_across else math.ceil(len(titles) / lines)
    rows = len(titles) if metrics_across else lines * len(metrics)
    width = COLUMN_WIDTH if columns <= 2 else PAGE_WIDTH
    styles = series_styles(points["series"])
    is_crowded = points.value_counts(["x_metric", "panel"]).max() > 300
    figure = new_figure(0.7 + 1.4 * rows, width)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    by_metric = grid.T if metrics_across else grid.reshape(len(metrics), -1)
    for metric, panels in zip(metrics, by_metric, strict=True):
        for axes, title in zip(panels, titles, strict=False):
            if axes is not panels[0]:
                axes.sharex(panels[0])
            _scatter(
                axes, points.query("x_metric == @metric and panel == @title"), styles, is_crowded
            )
            axes.set_xlabel(label(metric))
            if metrics_across or lines > 1 or metric == metrics[0]:
                axes.set_title(_panel_title(title, len(set(subjects)) > 1, columns), size=7.5)
        for axes in panels[len(titles) :]:
            axes.set_axis_off()
    for axes in grid[:, 0]:
        axes.set_ylabel(label(y_metric := points["y_metric"].iloc[0]))
        axes.set(**{"ylim": (-0.03, 1.03)} if y_metric == "iou" else {})
    handles = [Line2D([], [], ls="", ms=4, label=label(x), **style) for x, style in styles.items()]
    legend_rows = math.ceil(len(handles) / (2 if width == COLUMN_WIDTH else 5))
    columns = math.ceil(len(handles) / legend_rows)
    figure.legend(handles=handles, loc="outside upper center", ncols=columns)
    return figure


def _scatter(axes: Axes, points: pd.DataFrame, styles: Mapping[str, Any], is_crowded: bool) -> None:
    size, alpha = (4, 0.5) if is_crowded else (11, 0.8)
    for name, series in points.groupby("series", sort=False):
        axes.scatter(
            series["x"],
            series["y"],
            size,
            alpha=alpha,
            lw=0,
            rasterized=is_crowded,
            **styles[str(name)],
        )
    axes.locator_params(axis="x", nbins=3)
    axes.grid()


def _panel_title(title: str, with_subject: bool, columns: int) -> str:
    """Fit a title such as "Detailed objects, ViT-B" to its panel. Only thirds of a page hold it."""
    subject, _, model = title.partition(", ")
    parts = filter(None, [subject * (with_subject or not model), model])
    return (", " if columns == 3 else "\n").join(parts)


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
    aspects = [max(map(_aspect, row)) for row in rows]
    titles = 0.14 * sum(max(len(tile.title.splitlines()) for tile in row) for row in rows)
    margin = 0.2 if row_titles else 0
    side = min((PAGE_WIDTH - margin) / columns, (PAGE_HEIGHT - titles) / sum(aspects), 2.3)
    figure = new_figure(side * sum(aspects) + titles, side * columns + margin)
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
