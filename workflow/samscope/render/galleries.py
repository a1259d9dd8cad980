"""Galleries: grids of photos, masks and errors."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from samscope.core.images import RGB
from samscope.core.masks import Mask, fit_longest_side, resize_mask
from samscope.render.figures import PAGE_WIDTH, new_figure

ERROR_KEY = "Predictions: white is right, orange is added, blue is missed."
_TILE_SIDE = 512
# By 2 * predicted + true: background, missed, added, right.
_ERROR_COLOURS = np.array([(0, 0, 0), (86, 180, 233), (230, 120, 0), (255, 255, 255)], np.uint8)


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
