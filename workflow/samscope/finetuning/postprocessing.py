"""Choosing how a trained model's logits become masks, from images that it wasn't trained on."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from samscope.core.masks import Mask, label_components
from samscope.models.postprocessing import Postprocessing

_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_MIN_AREAS = (0, 10, 30, 100, 300, 1000)
# Settings whose mean IoUs are this close are equally good.
_TIE = 0.002


def sweep_logits(
    drawn: Sequence[Tensor], truth: Mask, counted: Mask, is_prompted: bool = False
) -> NDArray[np.float64]:
    """Compute the IoU of each of the `drawn` logits, at each threshold and minimum area.

    The logits and the truth are (classes, H, W), and the classes' pixels are counted together.
    """
    counts = np.zeros((len(drawn), len(_THRESHOLDS), 2, len(_MIN_AREAS)))
    for (row, logits), (column, threshold) in product(enumerate(drawn), enumerate(_THRESHOLDS)):
        masks = logits.cpu().numpy() > Postprocessing(threshold).logit
        for pair in zip(masks, truth, strict=True):
            counts[row, column] += _by_min_area(*pair, counted, is_prompted)
    shared, unions = counts[:, :, 0], counts[:, :, 1]
    return np.divide(shared, unions, out=np.ones_like(unions), where=unions > 0)


def _by_min_area(mask: Mask, truth: Mask, counted: Mask, is_prompted: bool) -> list[list[int]]:
    """Count the intersection, and then the union, that each minimum area leaves."""
    labels, areas = label_components(mask)
    right, wrong = (
        np.bincount(labels[mask & region], minlength=len(areas) + 1)[1:]
        for region in (truth, counted & ~truth)
    )
    kept = [Postprocessing(min_area=each).kept_pieces(areas, is_prompted) for each in _MIN_AREAS]
    true_area = np.count_nonzero(truth)
    return [[right[x].sum() for x in kept], [true_area + wrong[x].sum() for x in kept]]


def choose_postprocessing(
    ious: NDArray[np.float64], block_shares: Sequence[float] = (0,)
) -> tuple[Postprocessing, NDArray[np.float64]]:
    """Choose from a stack of sweeps by mean IoU, and give each sweep's IoU under that choice.

    Of settings that tie, it takes the cleanest and then the most even. The last axis may be cut
    short, to leave out the larger minimum areas.
    """
    min_areas = _MIN_AREAS[: ious.shape[-1]]
    means, settings = ious.mean(axis=0), list(product(block_shares, _THRESHOLDS, min_areas))
    tied = [x for x, iou in zip(settings, means.flat, strict=True) if iou >= means.max() - _TIE]
    # A minimum area that removed nothing here may only be one that these images can't test.
    useful = [0, *(area for n, area in enumerate(min_areas[1:]) if np.diff(ious)[..., n].any())]
    share, threshold, min_area = chosen = max(
        (each for each in tied if each[2] in useful),
        key=lambda each: (each[2], -abs(each[1] - 0.5), -abs(each[0] - 0.5)),
    )
    under_choice = ious.reshape(len(ious), -1)[:, settings.index(chosen)]
    return Postprocessing(threshold, min_area, share), under_choice
