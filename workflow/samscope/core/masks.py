"""Geometry and storage of binary masks."""

import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from samscope.core.errors import InputError

Mask: TypeAlias = NDArray[np.bool_]
Box: TypeAlias = tuple[int, int, int, int]
Shape: TypeAlias = tuple[int, int]
# An image's rows and columns.
Slices: TypeAlias = tuple[slice, slice]


def as_mask(values: ArrayLike) -> Mask:
    """Convert a user's (H, W) array to a boolean mask, and warn if it holds probabilities."""
    array = np.asarray(values)
    if array.ndim != 2:
        raise InputError(f"A mask has shape (H, W), but this one has {array.shape}.")
    if array.dtype.kind == "f" and (array != np.rint(array)).any():
        warnings.warn(
            "This mask holds fractions, as a probability map does, and every value but 0 counts as "
            "the object. Apply a threshold first, such as `mask > 0.5`.",
            stacklevel=3,
        )
    return array.astype(bool, copy=False)


def bounding_box(mask: Mask) -> Box:
    """Return the tight (x0, y0, x1, y1) of a mask that isn't empty, with inclusive indices."""
    columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return int(columns[0]), int(rows[0]), int(columns[-1]), int(rows[-1])


def box_slices(box: Box, margin: int = 0) -> tuple[slice, slice]:
    """Return the rows and columns of a box grown by `margin`, clipped to the image."""
    x0, y0, x1, y1 = box
    return slice(max(y0 - margin, 0), y1 + margin + 1), slice(max(x0 - margin, 0), x1 + margin + 1)


def shared_part(first: Slices, second: Slices) -> Slices | None:
    """Return the rows and columns that two parts of an image share, if they overlap."""
    rows, columns = (
        slice(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return (rows, columns) if rows.start < rows.stop and columns.start < columns.stop else None


def relative_part(inner: Slices, outer: Slices) -> Slices:
    """Count a part's rows and columns from the corner of another part that holds it."""
    rows, columns = (
        slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True)
    )
    return rows, columns


def border_of(values: NDArray[Any]) -> NDArray[Any]:
    """Return an array's outermost rows and columns, joined end to end."""
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def crop_to_object(mask: Mask, margin: int = 0) -> Mask:
    return mask[box_slices(bounding_box(mask), margin)]


def fit_longest_side(shape: tuple[int, ...], side: int) -> Shape:
    """Scale a shape so that its longest side is `side`, rounding as SAM does."""
    scale = side / max(shape[:2])
    return max(int(shape[0] * scale + 0.5), 1), max(int(shape[1] * scale + 0.5), 1)


def resize_mask(mask: Mask, shape: Shape) -> Mask:
    """Resize a mask by nearest neighbour, sampled at pixel centres."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in zip(shape, mask.shape, strict=True)
    )
    return mask[rows][:, columns]


def label_components(mask: Mask) -> tuple[NDArray[Any], NDArray[Any]]:
    """Number the 8-connected components from 1 in reading order, and give their areas."""
    _, labels, stats, _ = cv2.connectedComponentsWithStatsWithAlgorithm(
        mask.astype(np.uint8), 8, cv2.CV_32S, cv2.CCL_SAUF
    )
    return labels, stats[1:, cv2.CC_STAT_AREA]


def encode_rle(mask: Mask) -> str:
    """Encode a mask as COCO's compressed run lengths, which don't include its shape."""
    return str(coco_mask.encode(np.asfortranarray(mask).view(np.uint8))["counts"], "ascii")


def decode_rle(counts: str, shape: Shape) -> Mask:
    mask: Mask = coco_mask.decode({"size": list(shape), "counts": counts}).view(bool)
    return mask


def rle_area(counts: str, shape: Shape) -> int:
    return int(coco_mask.area({"size": list(shape), "counts": counts}))


def rle_box(counts: str, shape: Shape) -> Box | None:
    """Return the `bounding_box` of a mask from its run lengths, or None if the mask is empty."""
    left, top, width, height = map(int, coco_mask.toBbox({"size": list(shape), "counts": counts}))
    return (left, top, left + width - 1, top + height - 1) if width and height else None


def empty_rle(shape: Shape) -> str:
    return _rle_of_edges(np.empty(0, np.int64), shape)


def enclosing_box(boxes: Sequence[Sequence[float]]) -> Box:
    """Return the smallest box of whole pixels around some boxes."""
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return int(min(x0)), int(min(y0)), int(max(x1)), int(max(y1))


def decode_rle_part(counts: str, shape: Shape, part: Slices) -> Mask:
    """Decode only a part of a mask, in a time that doesn't depend on the image's size."""
    (top, bottom, _), (left, right, _) = map(slice.indices, part, shape)
    height, width = bottom - top, right - left
    columns, rows = np.divmod(_edges_of_rle(counts), shape[0])
    edges = ((columns - left) * height + (rows - top).clip(0, height)).clip(0, height * width)
    runs = np.diff(edges, prepend=0, append=height * width)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T


def encode_rle_part(mask: Mask, shape: Shape, part: Slices, onto: str | None = None) -> str:
    """Encode the mask of an image that has `mask` in one part, without drawing the whole image.

    Outside that part, the image is empty or has the mask of the run lengths `onto`.
    """
    flipped = mask if onto is None else mask ^ decode_rle_part(onto, shape, part)
    steps = np.diff(flipped.T, axis=1, prepend=False, append=False)
    columns, rows = np.divmod(np.flatnonzero(steps), steps.shape[1])
    edges = (columns + part[1].start) * shape[0] + rows + part[0].start
    if onto is not None:
        edges = np.concatenate([_edges_of_rle(onto), edges])
    edges, times = np.unique(edges, return_counts=True)  # Two edges in one place cancel out.
    return _rle_of_edges(edges[times % 2 == 1], shape)


def subtract_rle(counts: str, removed: str, shape: Shape) -> str:
    """Take one mask's pixels out of another's, without drawing either. "" removes nothing."""
    if not removed:
        return counts
    own, other = _edges_of_rle(counts), _edges_of_rle(removed)
    edges = np.union1d(own, other)
    is_own, is_other = (np.searchsorted(each, edges, "right") % 2 == 1 for each in (own, other))
    return _rle_of_edges(edges[np.diff(is_own & ~is_other, prepend=False)], shape)


def _edges_of_rle(counts: str) -> NDArray[np.int64]:
    """Return the places, counted down the columns, at which a mask's runs meet.

    A character holds five bits of a signed number, and its sixth bit says that more follow. From
    the fourth run on, that number is the difference from the run before the last.
    """
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, lengths))
    runs = np.add.reduceat((codes & 31) << shifts, starts) - ((codes[ends] >> 4) << (5 * lengths))
    for first in (1, 2):
        runs[first::2] = runs[first::2].cumsum()
    return runs.cumsum()[:-1]


def _rle_of_edges(edges: NDArray[np.int64], shape: Shape) -> str:
    size = shape[0] * shape[1]
    runs = {"size": list(shape), "counts": np.diff(edges[edges < size], prepend=0, append=size)}
    return str(coco_mask.frPyObjects(runs, *shape)["counts"], "ascii")


def check_coordinates(coordinates: NDArray[Any], shape: Shape) -> NDArray[Any]:
    """Refuse a polygon with a wild point, since drawing it pixel by pixel would stall the run."""
    if not (np.abs(coordinates) <= 10 * max(shape)).all():
        raise ValueError("its polygon has a point that is missing, or far outside the image")
    return coordinates


def fill_polygons(polygons: Sequence[Any], shape: Shape) -> Mask:
    """Draw the union of polygons as COCO does. Each polygon lists x and y in turn."""
    arrays = [np.asarray(points, float).ravel() for points in polygons]
    outlines = [check_coordinates(each, shape).tolist() for each in arrays if len(each) >= 6]
    if not outlines:
        raise ValueError("it has no polygon of three points or more")
    return decode_rle(coco_mask.merge(coco_mask.frPyObjects(outlines, *shape))["counts"], shape)
