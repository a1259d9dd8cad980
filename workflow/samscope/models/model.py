"""The model that `samscope.load_model` returns."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samscope.masks import as_rgb
from samscope.models.checkpoint import load_sam
from samscope.models.decoder import Decoder, Features
from samscope.models.encoder import Encoder
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.weights import Weights, find_weights
from samscope.prompts.prompt import Prompt

_HUB_NAMES = {
    "vit_b": "facebook/sam-vit-base",
    "vit_l": "facebook/sam-vit-large",
    "vit_h": "facebook/sam-vit-huge",
}


class Prediction(NamedTuple):
    """Output 0 is SAM's single mask, and outputs 1 to 3 are its multimask ones."""

    masks: NDArray[np.bool_]
    predicted_iou: NDArray[np.float32]


class Model:
    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        hardware = resolve_device(device)
        self.device = hardware.type
        self.precision = resolve_precision(precision, hardware)
        sam = load_sam(weights)
        self._encoder = Encoder(sam, hardware, self.precision)
        self._decoder = Decoder(sam, hardware)

    def embed(self, image: ArrayLike) -> Features:
        """Encode an (H, W, 3) uint8 RGB image. This is the costly call."""
        rgb = as_rgb(image)
        return Features(self._encoder(rgb), (rgb.shape[0], rgb.shape[1]))

    def predict(
        self,
        features: Features,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        box: ArrayLike | None = None,
    ) -> Prediction:
        """Give (4, H, W) boolean masks and their (4,) predicted IoUs for one prompt.

        Points are (n, 2) as (x, y), with labels of 1 to include and 0 to exclude. The box is
        (x0, y0, x1, y1) with inclusive pixel indices.
        """
        prompt = Prompt.checked(points, labels, box)
        [(_, masks, predicted_iou)] = self._decoder.decode(features, [prompt])
        return Prediction(masks.cpu().numpy(), predicted_iou.cpu().numpy())


def load_model(name: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Load `vit_b`, `vit_l` or `vit_h`, another SAM by its hub name, or a local checkpoint."""
    return Model(find_sam_weights(str(name)), device, precision)


def find_sam_weights(name: str) -> Weights:
    return find_weights(name, _HUB_NAMES.get(name, name))
