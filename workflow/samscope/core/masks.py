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
