"""The `scores` table, which counts pixels for all four of SAM's outputs, and choices among them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from samscope.core.masks import Mask, bounding_box, box_slices, encode_rle
from samscope.core.prompts import Prompt

OUTPUTS = range(4)
COUNTS = ("tp", "fp", "fn")
# The selections that need no ground truth, and then all four.
CHOICES = ("confident", "first", "single")
SELECTIONS = ("oracle", *CHOICES)
# The first mask is nearly always the smallest of the three for ViT-H, and the largest for ViT-B and
# SAM 2.1 tiny. So `select` also takes this, which means the same for every model.
SMALLEST = "smallest"
OUTPUT_COLUMNS = [f"{name}_{index}" for name in (*COUNTS, "predicted_iou") for index in OUTPUTS]
# The selection that a user with no oracle makes. SAM's three masks are for prompts that may be
# ambiguous, so it is `confident` for a box or one point, and `single` for more points. It also
# keeps the mask of each choice.
USUAL = "usual"

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Outputs:
    """A model's answer to one prompt: (3, 4) pixel counts, (4,) predicted IoUs, and the masks.

    `mask(output)` returns one mask. A model that can refine a mask also gives `logits(output)`.
    """

    counts: NDArray[Any]
    predicted_iou: NDArray[Any]
    mask: Callable[[int], Mask]
    logits: Callable[[int], NDArray[Any]] | None = None

    @classmethod
    def of(
        cls, masks: Mask, predicted_iou: NDArray[Any], ground_truth: Mask, void: Mask | None
    ) -> Self:
        """Count the pixels of four masks, or of one that stands for all four."""
        source = np.array(OUTPUTS) % len(masks)
        counts = count_pixels(masks, ground_truth, void)[:, source]
        return cls(counts, predicted_iou[source], lambda output: masks[source[output]])

    def to_row(self, prompt: Prompt, keep: str | None, refines: bool = False) -> Row:
        """Return a row of the `scores` table, with the mask that the selection `keep` takes."""
        values = [*self.counts.ravel().tolist(), *self.predicted_iou.tolist()]
        row = prompt.to_row() | dict(zip(OUTPUT_COLUMNS, values, strict=True))
        if keep is None:
            return row | {"selection": "", "mask": ""}
        runs = cache(lambda output: encode_rle(self.mask(output)))

        def mask_of(selection: str) -> str:
            return runs(int(chosen_output(selection, iou_of(*self.counts), self.predicted_iou)))

        if keep == USUAL:
            keep = "confident" if len(prompt.points) < 2 or refines else "single"
            row |= {f"mask_{selection}": mask_of(selection) for selection in CHOICES}
        return row | {"selection": keep, "mask": mask_of(keep)}


def count_pixels(masks: Mask, ground_truth: Mask, void: Mask | None = None) -> NDArray[Any]:
    """Count true positives, false positives and false negatives: (3, n) for (n, H, W) masks."""
    box = box_slices(bounding_box(ground_truth))
    true_positives = np.array([np.count_nonzero(mask[box] & ground_truth[box]) for mask in masks])
    false_positives = np.array([np.count_nonzero(mask) for mask in masks]) - true_positives
    if void is not None:
        ignored = void & ~ground_truth
        false_positives -= [np.count_nonzero(mask & ignored) for mask in masks]
    return np.array(
        [true_positives, false_positives, np.count_nonzero(ground_truth[box]) - true_positives]
    )


def iou_of(tp: Any, fp: Any, fn: Any) -> Any:
    """Compute IoU from pixel counts. The union is never zero, since an object is never empty."""
    return tp / (tp + fp + fn)


def chosen_output(selection: str, iou: NDArray[Any], predicted_iou: NDArray[Any]) -> NDArray[Any]:
    """Return the output that a selection takes, from arrays whose last axis is the four outputs."""
    if selection in ("single", "first"):
        return np.full(iou.shape[:-1], int(selection == "first"))
    ranking = {"oracle": iou, "confident": predicted_iou}[selection]
    return np.asarray(1 + ranking[..., 1:].argmax(axis=-1))


def selected_iou(row: Mapping[str, Any], selection: str) -> float:
    """Return the IoU of the mask that a selection takes from one row."""
    *counts, predicted_iou = np.reshape([row[name] for name in OUTPUT_COLUMNS], (4, len(OUTPUTS)))
    iou = iou_of(*counts)
    return float(iou[chosen_output(selection, iou, predicted_iou)])


def selected_predicted_iou(row: Mapping[str, Any], choice: str) -> float:
    """Return SAM's predicted IoU for the mask that one of the `CHOICES` takes."""
    predicted_iou = np.array([row[f"predicted_iou_{output}"] for output in OUTPUTS])
    return float(predicted_iou[chosen_output(choice, predicted_iou, predicted_iou)])


def select(scores: pd.DataFrame, selection: str) -> pd.DataFrame:
    """Replace the four outputs' columns with the chosen one's `tp`, `fp`, `fn` and `iou`."""
    by_output = scores[OUTPUT_COLUMNS].to_numpy(float).reshape(-1, 4, len(OUTPUTS))
    tp, fp, fn, predicted_iou = by_output.transpose(1, 0, 2)
    iou = iou_of(tp, fp, fn)
    if selection == SMALLEST:
        output = 1 + (tp + fp)[:, 1:].argmin(axis=1)
    else:
        output = chosen_output(selection, iou, predicted_iou)
    chosen = np.arange(len(scores)), output
    return scores.drop(columns=OUTPUT_COLUMNS).assign(
        tp=tp[chosen], fp=fp[chosen], fn=fn[chosen], iou=iou[chosen]
    )
