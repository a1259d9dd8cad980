"""The model that `samscope.load_model` returns."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samscope.masks import as_rgb
from samscope.models.decoders import load_decoder
from samscope.models.encoder import load_encoder
from samscope.models.features import Features
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.weights import Weights, find_weights
from samscope.prompts.prompt import Prompt

HUB_NAMES = {
    "vit_b": "facebook/sam-vit-base",
    "vit_l": "facebook/sam-vit-large",
    "vit_h": "facebook/sam-vit-huge",
    "sam2_tiny": "facebook/sam2.1-hiera-tiny",
    "sam2_small": "facebook/sam2.1-hiera-small",
    "sam2_base_plus": "facebook/sam2.1-hiera-base-plus",
    "sam2_large": "facebook/sam2.1-hiera-large",
    "hq_vit_b": "syscv-community/sam-hq-vit-base",
    "hq_vit_l": "syscv-community/sam-hq-vit-large",
    "hq_vit_h": "syscv-community/sam-hq-vit-huge",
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
        self._encoder = load_encoder(weights, hardware, self.precision)
        self._decoder = load_decoder(weights, hardware)

    def embed(self, image: ArrayLike) -> Features:
        """Encode an (H, W, 3) uint8 RGB image. This is the costly call."""
        return self._encoder(as_rgb(image))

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
        return Prediction(masks[0].cpu().numpy(), predicted_iou[0].cpu().numpy())


def load_model(name: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Load a SAM by a name such as `vit_b` or `sam2_tiny`, by its hub name, or from a file."""
    return Model(find_sam_weights(str(name)), device, precision)


def find_sam_weights(name: str) -> Weights:
    return find_weights(name, HUB_NAMES.get(name, name))
