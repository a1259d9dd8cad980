"""A simulated clicker that sees its errors, as in interactive-segmentation benchmarks."""

from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from samscope.masks import Mask, bounding_box, box_slices, decode_rle
from samscope.prompts.prompt import Prompt


def click_on_errors(
    score: Callable[[Prompt], dict[str, Any]], truth: Mask, void: Mask | None
) -> Iterator[tuple[Prompt, dict[str, Any]]]:
    """Yield each longer prompt and its scores, whose `mask` is what the next click corrects."""
    prompt, predicted = Prompt(), np.zeros_like(truth)
    while longer := add_click(prompt, predicted, truth, void):
        prompt = longer
        yield prompt, (scores := score(prompt))
        predicted = decode_rle(scores["mask"], truth.shape)


def add_click(prompt: Prompt, predicted: Mask, truth: Mask, void: Mask | None) -> Prompt | None:
    """Click the point deepest inside an error. None if there is no error left to click."""
    counted = np.ones_like(truth) if void is None else truth | ~void
    errors = {1: truth & ~predicted, 0: predicted & ~truth & counted}
    deepest = {label: _deepest(error, prompt.points) for label, error in errors.items()}
    label = max(deepest, key=lambda label: deepest[label][0])
    depth, point = deepest[label]
    if not depth:
        return None
    return Prompt(np.vstack([prompt.points, point]).astype(int), np.append(prompt.labels, label))


def _deepest(region: Mask, taken: np.ndarray) -> tuple[float, np.ndarray]:
    """The depth and (x, y) of the deepest point that isn't taken. The frame is an edge too."""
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
