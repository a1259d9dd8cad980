"""Many photos on one page, each with its objects painted on it."""

from collections.abc import Iterable, Sequence
from functools import partial

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import ndimage

from samscope.core.images import RGB
from samscope.core.masks import Mask, fit_longest_side

_SIDE, _COLUMNS, _CAPTION, _GAP = 380, 4, 20, 6
_COLOURS = np.array(
    [(255, 225, 25), (0, 200, 255), (255, 80, 200), (60, 230, 90), (255, 130, 40), (150, 120, 255)]
)
_VOID_COLOUR = (235, 235, 235)
_KEY = "Each object has a colour and an outline. White is void, which scoring ignores."


def overlay_masks(photo: RGB, masks: Iterable[Mask], void: Mask | None) -> RGB:
    """Shrink a photo, and overlay each mask with a colour and an outline."""
    size = fit_longest_side(photo.shape, _SIDE)[::-1]
    canvas = np.array(Image.fromarray(photo).resize(size), float)

    def overlay(mask: Mask, colour: ArrayLike, opacity: float) -> None:
        # By its share of each pixel, so that thin parts survive shrinking.
        share = cv2.resize(mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) / 255
        is_edge = share > ndimage.minimum_filter(share, 3)
        weight = (np.minimum(2 * share, 1) * np.where(is_edge, 1, opacity))[..., None]
        canvas[:] = canvas * (1 - weight) + weight * colour

    if void is not None:
        overlay(void, _VOID_COLOUR, 0.8)
    for number, mask in enumerate(masks):
        overlay(mask, _COLOURS[number % len(_COLOURS)], 0.35)
    return canvas.round().astype(np.uint8)


def contact_sheet(tiles: Sequence[tuple[RGB, str]]) -> Image.Image:
    """Lay out overlaid photos with their captions on one page."""
    rows = [tiles[start : start + _COLUMNS] for start in range(0, len(tiles), _COLUMNS)]
    heights = [max(len(pixels) for pixels, _ in row) + _CAPTION + _GAP for row in rows]
    width = max(len(rows[0]), 2) * (_SIDE + _GAP) + _GAP
    sheet = Image.new("RGB", (width, sum(heights) + _CAPTION + _GAP), "white")
    pen, top = ImageDraw.Draw(sheet), _GAP
    write = partial(pen.text, fill="black", font_size=13)
    for row, height in zip(rows, heights, strict=True):
        for column, (pixels, caption) in enumerate(row):
            left = _GAP + column * (_SIDE + _GAP)
            text = " ".join(caption.split())
            while pen.textlength(text, font_size=13) > _SIDE:
                text = f"...{text[4:]}"
            write((left, top + 2), text)
            sheet.paste(Image.fromarray(pixels), (left, top + _CAPTION))
        top += height
    write((_GAP, top), _KEY)
    return sheet
