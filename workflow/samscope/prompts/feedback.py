"""A simulated clicker that sees its errors, as in interactive-segmentation benchmarks."""

import cv2
import numpy as np

from samscope.masks import Mask
from samscope.prompts.prompt import Prompt


def add_click(prompt: Prompt, predicted: Mask, truth: Mask, void: Mask | None) -> Prompt | None:
    """Click the point deepest inside an error. None if there is no error left to click."""
    counted = np.ones_like(truth) if void is None else truth | ~void
    errors = {1: truth & ~predicted, 0: predicted & ~truth & counted}
    depths = {label: _depth(error) for label, error in errors.items()}
    for depth in depths.values():
        depth[prompt.points[:, 1].astype(int), prompt.points[:, 0].astype(int)] = 0
    label = max(depths, key=lambda label: depths[label].max())
    if not depths[label].any():
        return None
    y, x = np.unravel_index(depths[label].argmax(), truth.shape)
    return Prompt(np.vstack([prompt.points, (x, y)]).astype(int), np.append(prompt.labels, label))


def _depth(region: Mask) -> np.ndarray:
    padded = np.pad(region, 1).astype(np.uint8)  # The frame is an edge too.
    return cv2.distanceTransform(padded, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[1:-1, 1:-1]
