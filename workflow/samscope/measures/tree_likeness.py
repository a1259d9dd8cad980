"""Contour pixel rate (CPR) and difference of Gini impurity deviation (DoGD)."""

import math
from collections.abc import Iterable
from numbers import Integral

import cv2
import numpy as np
from numpy.typing import ArrayLike

from samscope.core.errors import InputError
from samscope.core.masks import (
    Mask,
    as_mask,
    bounding_box,
    box_slices,
    crop_to_object,
    fit_longest_side,
    resize_mask,
)
from samscope.measures.objects import ObjectSample
from samscope.measures.registry import CPR_SWEEP, DOGD_SWEEP, RADII, WINDOW_PAIRS


def cpr(mask: ArrayLike, radius: int = 5) -> float:
    """The share of an object's pixels within `radius` taxicab steps of the background.

    It lies in (0, 1], and is higher for thinner objects. Outside the image counts as
    background. An empty mask gives NaN.

    >>> cpr(np.ones((40, 40)))  # All but the inner 30 x 30.
    0.4375
    """
    _require_sizes(radius=radius)
    return _contour_rates(as_mask(mask), [radius])[0]


def dogd(mask: ArrayLike, a: int = 127, b: int = 3) -> float:
    """The deviation of Gini impurity over all a x a windows, less that over all b x b ones.

    A window whose share of object pixels is p has impurity 2p(1 - p). Tree-like objects score
    lower. An empty mask, or one too small for two windows, gives NaN.

    >>> round(dogd([[1, 0, 0], [0, 0, 0]], a=2, b=1), 4)  # The deviation of 3/8 and 0.
    0.2652
    """
    _require_sizes(a=a, b=b)
    deviations = _gini_deviations(as_mask(mask), {a, b})
    return deviations[a] - deviations[b]


def measure_tree_likeness(sample: ObjectSample) -> dict[str, float]:
    mask, side = sample.mask, sample.settings["longest_side"]
    if side != "native":
        mask = resize_mask(mask, fit_longest_side(mask.shape, side))
    return sweep_tree_likeness(mask, sample.settings["dogd_region"])


def sweep_tree_likeness(mask: Mask, dogd_region: str = "frame") -> dict[str, float]:
    """Both metrics at every swept setting, by column name."""
    rates = _contour_rates(mask, RADII)
    region = crop_to_object(mask) if dogd_region == "box" and mask.any() else mask
    deviations = _gini_deviations(region, {size for pair in WINDOW_PAIRS for size in pair})
    values = [*rates, *(deviations[a] - deviations[b] for a, b in WINDOW_PAIRS)]
    return {s.column: value for s, value in zip(CPR_SWEEP + DOGD_SWEEP, values, strict=True)}


def _contour_rates(mask: Mask, radii: Iterable[int]) -> list[float]:
    if not mask.any():
        return [math.nan for _ in radii]
    padded = np.pad(crop_to_object(mask), 1)
    depths = cv2.distanceTransform(padded.astype(np.uint8), cv2.DIST_L1, 3)[padded]
    return [float((depths <= radius).mean()) for radius in radii]


def _gini_deviations(mask: Mask, sizes: set[int]) -> dict[int, float]:
    deviations = dict.fromkeys(sizes, math.nan)
    if not mask.any():
        return deviations
    # Windows that miss the object's box are known to be empty, so they are only counted.
    near = crop_to_object(mask, margin=max(sizes) - 1)
    box = bounding_box(near)
    integral = cv2.integral(near.astype(np.uint8))
    for size in sizes:
        windows = math.prod(max(side - size + 1, 0) for side in mask.shape)
        if windows < 2:
            continue
        rows, columns = box_slices(box, margin=size - 1)
        sums = integral[rows.start : rows.stop + 1, columns.start : columns.stop + 1]
        bands = sums[size:] - sums[:-size]
        filled = bands[:, size:] - bands[:, :-size]
        frequency = np.bincount(filled.ravel())
        frequency[0] += windows - filled.size
        share = np.arange(len(frequency)) / size**2
        impurity = 2 * share * (1 - share)
        mean = (frequency * impurity).sum() / windows
        deviations[size] = math.sqrt((frequency * (impurity - mean) ** 2).sum() / (windows - 1))
    return deviations


def _require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"{name} is {size!r}, but must be a positive whole number of pixels.")
