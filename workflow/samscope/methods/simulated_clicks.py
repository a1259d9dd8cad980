"""A simulated clicker that sees its errors, as in interactive-segmentation benchmarks."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from samscope.core.masks import Mask, bounding_box, box_slices, decode_rle
from samscope.core.prompts import Prompt
from samscope.methods.evaluation import Options, Target
from samscope.methods.scores import Row, selected_iou

MOST_CLICKS = 20


def click_on_errors(target: Target, options: Options, refines: bool = False) -> Iterator[Row]:
    """Yield a row for each click, which corrects the mask that the evaluation kept before it.

    If the clicker `refines`, that is always the most confident mask, and the model gets its logits.
    """
    prompt, predicted, best_iou, logits = Prompt(), np.zeros_like(target.ground_truth), 0.0, None
    for step in range(max(options.counts.total, MOST_CLICKS)):
        if step >= options.counts.total and best_iou >= options.goal:
            return
        if not (longer := add_click(prompt, predicted, target.ground_truth, target.scene.void)):
            return
        prompt = replace(longer, previous=logits)
        if refines:
            row, logits = target.refine(prompt)
        else:
            [row] = target.ask(prompt)
        yield row | {"step": step}
        best_iou = max(best_iou, selected_iou(row, row["selection"]))
        predicted = decode_rle(row["mask"], target.scene.record.shape)


def add_click(
    prompt: Prompt, predicted: Mask, ground_truth: Mask, void: Mask | None
) -> Prompt | None:
    """Add a click at the point deepest inside an error, or return None if no error is left."""
    counted = np.ones_like(ground_truth) if void is None else ground_truth | ~void
    errors = {1: ground_truth & ~predicted, 0: predicted & ~ground_truth & counted}
    deepest = {label: _deepest(error, prompt.points) for label, error in errors.items()}
    label = max(deepest, key=lambda label: deepest[label][0])
    depth, point = deepest[label]
    if not depth:
        return None
    return Prompt(np.vstack([prompt.points, point]).astype(int), np.append(prompt.labels, label))


def _deepest(region: Mask, taken: np.ndarray) -> tuple[float, np.ndarray]:
    """Find the depth and (x, y) of the deepest point not yet taken. The frame counts as an edge."""
    if not region.any():
        return 0, np.zeros(2)
    box = bounding_box(region)
    padded = np.pad(region[box_slices(box)], 1).astype(np.uint8)
    depth = cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    origin = np.subtract(box[:2], 1)
    # A point outside the box lands on the padding, whose depth is zero already.
    columns, rows = np.clip(taken - origin, 0, np.subtract(depth.shape[::-1], 1)).astype(int).T
    depth[rows, columns] = 0
    return float(depth.max()), origin + np.unravel_index(depth.argmax(), depth.shape)[::-1]
