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
from samscope.measures.registry import CPR_SWEEP, DOGD_SWEEP, Setting, chosen_settings


def cpr(mask: ArrayLike, radius: int = 5) -> float:
    """Compute the contour pixel rate (CPR), the share of an object that lies near its outline.

    The value depends on the mask's size, and this function measures the mask as it is given.
    The tables of `measure`, the audit and the papers first resize each mask's longest side to
    1024 px, by nearest neighbour. Do the same to compare a value with those tables.

    Parameters
    ----------
    mask : (H, W) array_like
        Any value but 0 is the object. Fractions, as in a probability map, give a warning.
    radius : int, default 5
        A pixel is near the outline if the background is within this many taxicab steps of it.
        Outside the image counts as background.

    Returns
    -------
    float
        A share in (0, 1], which is higher for thinner objects. An empty mask gives NaN.

    References
    ----------
    .. [1] Zhang, Konz, Kramer and Mazurowski, "Quantifying the Limits of Segment Anything Model:
       Analyzing Challenges in Segmenting Tree-Like and Low-Contrast Structures", 2024.
       arXiv:2412.04243.

    Examples
    --------
    A bar that is 12 px wide in a 256 px image lies mostly near its outline. At 1024 px, where
    the tables would measure it, the same bar is 48 px wide and scores far lower.

    >>> import numpy as np, samscope
    >>> mask = np.zeros((256, 256), bool)
    >>> mask[100:112, 28:228] = True
    >>> round(samscope.cpr(mask), 2)
    0.84
    >>> round(samscope.cpr(mask.repeat(4, axis=0).repeat(4, axis=1)), 2)
    0.22
    """
    require_sizes(radius=radius)
    return _contour_rates(as_mask(mask), [radius])[0]


def dogd(mask: ArrayLike, a: int = 127, b: int = 3) -> float:
    """Compute the difference of Gini impurity deviation (DoGD), which is low for tree-like shapes.

    A window whose share of object pixels is p has the impurity 2p(1 - p). DoGD is the standard
    deviation of that impurity over all large windows, minus the same over all small windows.

    The value depends on the mask's size, and this function measures the mask as it is given.
    The tables of `measure`, the audit and the papers first resize each mask's longest side to
    1024 px, by nearest neighbour. Do the same to compare a value with those tables.

    Parameters
    ----------
    mask : (H, W) array_like
        Any value but 0 is the object. Fractions, as in a probability map, give a warning.
    a : int, default 127
        The side of the large windows, in pixels.
    b : int, default 3
        The side of the small windows, in pixels.

    Returns
    -------
    float
        The difference. An empty mask, or one too small to hold two windows, gives NaN.

    References
    ----------
    .. [1] Zhang, Konz, Kramer and Mazurowski, "Quantifying the Limits of Segment Anything Model:
       Analyzing Challenges in Segmenting Tree-Like and Low-Contrast Structures", 2024.
       arXiv:2412.04243.

    Examples
    --------
    The same bar is measured in a 256 px image, and then at 1024 px as the tables would.

    >>> import numpy as np, samscope
    >>> mask = np.zeros((256, 256), bool)
    >>> mask[100:112, 28:228] = True
    >>> round(samscope.dogd(mask), 2)
    0.01
    >>> round(samscope.dogd(mask.repeat(4, axis=0).repeat(4, axis=1)), 2)
    0.12
    """
    require_sizes(a=a, b=b)
    deviations = _gini_deviations(as_mask(mask), {a, b})
    return deviations[a] - deviations[b]


def measure_tree_likeness(sample: ObjectSample) -> dict[str, float]:
    """Compute an object's CPR and DoGD columns, after resizing its mask as the config says."""
    mask, side = sample.mask, sample.settings["longest_side"]
    if side != "native":
        mask = resize_mask(mask, fit_longest_side(mask.shape, side))
    return sweep_tree_likeness(
        mask, sample.settings["dogd_region"], chosen_settings(sample.settings)
    )


def sweep_tree_likeness(
    mask: Mask, dogd_region: str = "frame", also: Iterable[Setting] = ()
) -> dict[str, float]:
    """Compute CPR and DoGD at every setting of the paper's sweeps and of `also`, by column name."""
    settings = [*CPR_SWEEP, *DOGD_SWEEP, *also]
    radii = {each.column: each.R for each in settings if each.R}
    pairs = {each.column: (each.a, each.b) for each in settings if each.a and each.b}
    region = crop_to_object(mask) if dogd_region == "box" and mask.any() else mask
    deviations = _gini_deviations(region, {size for pair in pairs.values() for size in pair})
    rates = dict(zip(radii, _contour_rates(mask, radii.values()), strict=True))
    return rates | {name: deviations[a] - deviations[b] for name, (a, b) in pairs.items()}


def _contour_rates(mask: Mask, radii: Iterable[int]) -> list[float]:
    if not mask.any():
        return [math.nan for _ in radii]
    padded = np.pad(crop_to_object(mask), 1)
    depths = cv2.distanceTransform(padded.astype(np.uint8), cv2.DIST_L1, 3)[padded]
    return [float((depths <= radius).mean()) for radius in radii]


def _gini_deviations(mask: Mask, sizes: set[int]) -> dict[int, float]:
    """Compute the standard deviation of Gini impurity over all windows of each size."""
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


def require_sizes(**sizes: int) -> None:
    """Refuse any size that isn't a positive whole number."""
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"{name} is {size!r}, but must be a positive whole number of pixels.")
