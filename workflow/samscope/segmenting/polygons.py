"""Masks as polygons, for the formats that have no other way to hold one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from samscope.core.masks import Mask, Shape, box_slices, decode_rle_part, rle_box

# (n, 2) points as (x, y).
Polygon: TypeAlias = NDArray[np.int32]

# Outlines are simplified by this many pixels, unless that takes their IoU below this.
_TOLERANCE, _LEAST_IOU = 0.75, 0.98


def to_polygons(
    runs: str,
    shape: Shape,
    fill: Callable[[list[Polygon], Mask], Mask],
    along_edges: bool,
    as_one: bool = False,
    avoided: Mask | None = None,
) -> tuple[list[Polygon], float]:
    """Outline each piece of a mask, and give the IoU that is left when a reader `fill`s them.

    An outline runs `along_edges` of the pixels, or else through the outermost ones. A polygon can
    have no hole, so a cut of no width leads to each. With `as_one`, such cuts also join the pieces.
    `fill` gets the polygons in a crop, and that crop's mask for its shape. No outline is simplified
    so that it takes in a pixel of the image's mask `avoided`.
    """
    if not (box := rle_box(runs, shape)):
        return [], 1
    part = np.pad(np.ascontiguousarray(decode_rle_part(runs, shape, box_slices(box))), 1)
    barred = False if avoided is None else np.pad(avoided[box_slices(box)], 1)
    pieces = _rings(part, along_edges)
    for tolerance in (_TOLERANCE, 0):
        polygons = [_join([_simplify(ring, tolerance) for ring in rings]) for rings in pieces]
        polygons = [_join(sorted(polygons, key=len, reverse=True))] if as_one else polygons
        filled = fill(polygons, part)
        iou = np.count_nonzero(filled & part) / np.count_nonzero(filled | part)
        if iou >= _LEAST_IOU and not (filled & barred).any():
            break
    return [polygon + np.array(box[:2], np.int32) - 1 for polygon in polygons], iou


def _rings(mask: Mask, along_edges: bool) -> list[list[Polygon]]:
    """Trace each piece's outline, followed by those of its holes."""
    pixels = mask.view(np.uint8)
    if along_edges:  # At twice the size, each outermost pixel lies at one corner of a true pixel.
        pixels = pixels.repeat(2, axis=0).repeat(2, axis=1)
    contours, [links] = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    pieces: dict[int, list[Polygon]] = {}
    for index, (contour, (*_, parent)) in enumerate(zip(contours, links, strict=True)):
        ring = (contour[:, 0] + 1) // 2 if along_edges else contour[:, 0]
        pieces.setdefault(index if parent < 0 else parent, []).append(ring.astype(np.int32))
    return list(pieces.values())


def _simplify(ring: Polygon, tolerance: float) -> Polygon:
    simple = cv2.approxPolyDP(ring, tolerance, closed=True)[:, 0].astype(np.int32)
    ring = simple if len(simple) >= 3 else ring
    return np.resize(ring, (max(len(ring), 3), 2))  # Readers want three points, even for a dot.


def _join(rings: Sequence[Polygon]) -> Polygon:
    """Lead the first ring to each other ring and back, where the two are closest."""
    first, *others = rings
    tree = KDTree(first)
    detours: dict[int, list[Polygon]] = {}
    for ring in others:
        distances, nearest = tree.query(ring)
        start = int(np.argmin(distances))
        loop = [*np.roll(ring, -start, axis=0), ring[start], first[nearest[start]]]
        detours.setdefault(int(nearest[start]), []).extend(loop)
    return np.array(
        [each for n, point in enumerate(first) for each in (point, *detours.get(n, ()))]
    )
