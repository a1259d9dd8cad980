"""A linear probe, which reads from each of an image's 64 x 64 tokens its 4 x 4 cells of the mask.

It has no view of neighbouring tokens, so whatever it draws was plain to see in the features.
"""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.methods.controls import filled_box
from samscope.methods.scores import count_pixels, iou_of
from samscope.models.encoder import INPUT_SIDE, LOGIT_SIDE, fitted_shape
from samscope.models.upscaling import to_masks

_TOKENS_ACROSS = 64
_CELLS_ACROSS = LOGIT_SIDE // _TOKENS_ACROSS
_WEIGHT_DECAY, _ITERATIONS = 1e-3, 100
_THRESHOLDS = np.linspace(-3, 1, 17)


class LinearProbe:
    """A logistic regression and its threshold, both fitted inside the boxes of these masks."""

    def __init__(self, tokens: Sequence[Tensor], masks: Sequence[Mask], stretches: bool) -> None:
        self._stretches, boxes = stretches, [filled_box(mask) for mask in masks]
        in_box = torch.cat([as_tokens(_on_grid(box, stretches)).any(dim=1) for box in boxes])
        inputs = torch.cat(list(tokens))[in_box]
        targets = torch.cat([as_tokens(_on_grid(mask, stretches)) for mask in masks])[in_box]
        self._mean, self._scale = inputs.mean(dim=0), inputs.std(dim=0) + 1e-6
        self._weights, self._bias = _fit_logistic((inputs - self._mean) / self._scale, targets)
        ious = [
            iou_of(*count_pixels(self._masks(each, box, _THRESHOLDS), mask))
            for each, box, mask in zip(tokens, boxes, masks, strict=True)
        ]
        self.threshold = float(_THRESHOLDS[np.mean(ious, axis=0).argmax()])

    def segment(self, tokens: Tensor, box: Mask) -> Mask:
        """Draw the mask of an image from its tokens, inside a filled box."""
        return self._masks(tokens, box, np.array([self.threshold]))[0]

    def _masks(self, tokens: Tensor, box: Mask, thresholds: np.ndarray) -> Mask:
        cells = (tokens - self._mean) / self._scale @ self._weights + self._bias
        grid = cells.T.reshape(1, -1, _TOKENS_ACROSS, _TOKENS_ACROSS)
        logits = functional.pixel_shuffle(grid, _CELLS_ACROSS)
        shifted = logits - logits.new_tensor(thresholds).view(-1, 1, 1)
        return to_masks(shifted, (box.shape[0], box.shape[1]), self._stretches)[0].numpy() & box


def _fit_logistic(inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    outputs = targets.shape[1]
    weights = torch.zeros(inputs.shape[1], outputs, requires_grad=True)
    bias = torch.zeros(outputs, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights, bias], max_iter=_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        error = functional.binary_cross_entropy_with_logits(inputs @ weights + bias, targets)
        loss = outputs * error + _WEIGHT_DECAY / 2 * weights.square().sum()
        loss.backward()
        return loss

    optimiser.step(evaluate)
    return weights.detach(), bias.detach()


def as_tokens(maps: Tensor) -> Tensor:
    """Turn (channels, side, side) maps into 4,096 rows. A finer map's cells become channels."""
    coarse = functional.pixel_unshuffle(maps.cpu().float(), maps.shape[-1] // _TOKENS_ACROSS)
    return coarse.flatten(1).T


def pixel_tokens(image: RGB, stretches: bool) -> Tensor:
    """Cut an image into the 16 px patches that the encoder is given, one in each row."""
    return as_tokens(_in_square(image.astype(np.float32), stretches, INPUT_SIDE, cv2.INTER_LINEAR))


def through_grid(mask: Mask, stretches: bool) -> Mask:
    """Shrink a mask to SAM's 256 px grid of logits, and enlarge it again as SAM does."""
    logits = _on_grid(mask, stretches)[None] - 0.5
    return to_masks(logits, (mask.shape[0], mask.shape[1]), stretches)[0, 0].numpy()


def _on_grid(mask: Mask, stretches: bool) -> Tensor:
    """Return the share of each cell of the (1, 256, 256) grid that a mask covers."""
    return _in_square(mask.astype(np.float32), stretches, LOGIT_SIDE, cv2.INTER_AREA)


def _in_square(values: np.ndarray, stretches: bool, side: int, interpolation: int) -> Tensor:
    height, width = fitted_shape(values.shape, stretches, side)
    resized = np.atleast_3d(cv2.resize(values, (width, height), interpolation=interpolation))
    padding = 0, side - width, 0, side - height
    return functional.pad(torch.from_numpy(resized).permute(2, 0, 1), padding)
