"""Choosing how a trained model's logits become masks, from images that it wasn't trained on."""

from collections.abc import Iterable
from itertools import product

import numpy as np
from numpy.typing import NDArray

from samscope.core.masks import Mask, label_components
from samscope.finetuning.training import Example, prompt_for
from samscope.models.finetuned import TrainedDecoder
from samscope.models.postprocessing import Postprocessing

_BLOCK_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
_THRESHOLDS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_MIN_AREAS = (0, 10, 30, 100, 300, 1000)
# Settings whose mean IoUs are this close are equally good.
_TIE = 0.002


def sweep(decoder: TrainedDecoder, examples: Iterable[Example]) -> NDArray[np.float64]:
    """Score each object under each block share, threshold and minimum area, along four axes."""
    ious = []
    for example in examples:
        void = example.record.void()
        for _, truth in example.record.masks():
            counted = np.ones_like(truth) if void is None else truth | ~void
            prompt = prompt_for(truth, example.prompt)
            for logits in decoder.draw_each(example.features, prompt, _BLOCK_SHARES):
                values = logits.cpu().numpy()
                for threshold in _THRESHOLDS:
                    mask = values > Postprocessing(threshold).logit
                    ious.append(_by_min_area(mask, truth, counted, decoder.needs_prompt))
    shares = len(_BLOCK_SHARES) if decoder.reads_blocks else 1
    return np.reshape(ious, (-1, shares, len(_THRESHOLDS), len(_MIN_AREAS)))


def _by_min_area(mask: Mask, truth: Mask, counted: Mask, is_prompted: bool) -> list[float]:
    labels, areas = label_components(mask)
    right, wrong = (
        np.bincount(labels[mask & region], minlength=len(areas) + 1)[1:]
        for region in (truth, counted & ~truth)
    )
    ious, true_area = [], np.count_nonzero(truth)
    for min_area in _MIN_AREAS:
        kept = Postprocessing(min_area=min_area).kept_pieces(areas, is_prompted)
        union = true_area + wrong[kept].sum()
        ious.append(right[kept].sum() / union if union else 1.0)
    return ious


def choose_postprocessing(ious: NDArray[np.float64]) -> Postprocessing:
    """Choose by mean IoU. Of settings that tie, take the cleanest and then the most even."""
    means = ious.mean(axis=0)
    settings = product(_BLOCK_SHARES[: len(means)], _THRESHOLDS, _MIN_AREAS)
    tied = [x for x, iou in zip(settings, means.flat, strict=True) if iou >= means.max() - _TIE]
    # A minimum area that removed nothing here may only be one that these images can't test.
    useful = [0, *(area for n, area in enumerate(_MIN_AREAS[1:]) if np.diff(ious)[..., n].any())]
    share, threshold, min_area = max(
        (each for each in tied if each[2] in useful),
        key=lambda each: (each[2], -abs(each[1] - 0.5), -abs(each[0] - 0.5)),
    )
    return Postprocessing(threshold, min_area, share)
