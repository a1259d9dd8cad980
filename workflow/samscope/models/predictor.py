"""From weights to the encoder or the decoder of their family."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError
from samscope.core.images import as_rgb
from samscope.core.prompts import Prompt
from samscope.models.decoder import Decoder
from samscope.models.devices import resolve_device, resolve_precision
from samscope.models.encoder import (
    LOGIT_SIDE,
    Encoder,
    Features,
    ImageEncoder,
    TorchEncoder,
    fitted_shape,
)
from samscope.models.finetuned import apply_finetuning
from samscope.models.openvino_encoder import OpenVinoEncoder
from samscope.models.registry import FAMILIES, HUB_NAMES, Family
from samscope.models.weights import Weights, find_weights

# About what SAM's own logits reach, well inside a mask and well outside it.
_SURE_LOGIT = 8


def find_sam_weights(name: str) -> Weights:
    return find_weights(name, HUB_NAMES.get(name, name))


def load_encoder(
    weights: Weights, device: torch.device, precision: str, blocks: Sequence[int] = ()
) -> Encoder:
    """Load the image encoder on the back end that suits the device.

    The output of each of `blocks`, counted from 0, joins an image's maps as `block_<index>`.
    """
    family = _family_of(weights)

    def load_network(precision: str = "fp32") -> ImageEncoder:
        return family.encoder(family.load(weights), precision)

    if device.type == "cpu" and family.converts_to_openvino:
        return OpenVinoEncoder(weights, load_network, precision, family.stretches, blocks)
    return TorchEncoder(load_network(precision), device, precision, family.stretches, blocks)


def load_decoder(weights: Weights, device: torch.device) -> Decoder:
    family = _family_of(weights)
    network = family.load(weights)
    state = safetensors.torch.load_file(weights.tuned) if weights.tuned else {}
    if weights.tuned_for:
        return apply_finetuning(family.decoder(network, device), state, weights.tuned_for)
    if state:
        network.prompt_encoder.load_state_dict(
            {name.removeprefix("prompt_encoder."): tensor for name, tensor in state.items()}
        )
    return family.decoder(network, device)


def _family_of(weights: Weights) -> Family:
    """Weights with no config.json beside them are the first SAM's."""
    path, model_type = Path(weights.path), None
    if path.name == "model.safetensors" and (config := path.with_name("config.json")).exists():
        model_type = json.loads(config.read_bytes()).get("model_type")
    return next(
        (each for each in FAMILIES.values() if model_type in each.model_types), FAMILIES["sam"]
    )


class _Outputs(NamedTuple):
    masks: NDArray[np.bool_]
    predicted_iou: NDArray[np.float32]


class Prediction(_Outputs):
    """The pair `masks, predicted_iou`. Output 0 is the single mask, and 1 to 3 the multimask.

    Beside the pair it has `logits`, (4, 256, 256), of which `predict` takes one as `previous`.
    """

    logits: NDArray[np.float32]


class Model:
    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        hardware = resolve_device(device)
        self.name, self.device = weights.name, hardware.type
        self.precision = resolve_precision(precision, hardware)
        self._encoder = load_encoder(weights, hardware, self.precision)
        self._decoder = load_decoder(weights, hardware)

    def embed(self, image: ArrayLike) -> Features:
        """Encode a uint8 image: RGB, grey or RGBA. This is the costly call."""
        return self._encoder(as_rgb(image))

    def predict(
        self,
        features: Features,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        box: ArrayLike | None = None,
        *,
        previous: ArrayLike | None = None,
    ) -> Prediction:
        """Give (4, H, W) boolean masks and their (4,) predicted IoUs for one prompt.

        Points are (n, 2) as (x, y), with labels of 1 to include and 0 to exclude. The box is
        (x0, y0, x1, y1) with inclusive pixel indices. `previous` is a mask to refine: one of an
        earlier prediction's `logits`, or an (H, W) boolean mask. A model that was tuned with no
        prompt needs none.
        """
        is_bare = points is None and box is None and not self._decoder.needs_prompt
        prompt = Prompt() if is_bare else Prompt.checked(points, labels, box)
        if previous is not None:
            prompt = replace(prompt, previous=self._as_logits(np.asarray(previous), features))
        [(_, *outputs)] = self._decoder.decode(features, [prompt])
        masks, predicted_iou, logits = (output[0].cpu().numpy() for output in outputs)
        prediction = Prediction(masks, predicted_iou)
        prediction.logits = logits
        return prediction

    def _as_logits(self, previous: NDArray[Any], features: Features) -> NDArray[Any]:
        square = LOGIT_SIDE, LOGIT_SIDE
        if previous.dtype.kind == "f" and previous.shape == square:
            return previous
        if previous.dtype.kind == "f" or previous.shape != features.image_shape:
            raise InputError(
                f"previous is {previous.shape} {previous.dtype}, but must be {square} float logits "
                f"or a {features.image_shape} boolean mask."
            )
        height, width = fitted_shape(previous.shape, self._decoder.stretches, LOGIT_SIDE)
        inside = np.zeros(square)
        inside[:height, :width] = cv2.resize(
            (previous != 0).astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
        )
        return _SURE_LOGIT * (2 * inside - 1)


def load_model(name: str | Path, device: str = "auto", precision: str = "auto") -> Model:
    """Load a SAM by a name such as `vit_b` or `sam2_tiny`, by its hub name, or from a file."""
    return Model(find_sam_weights(str(name)), device, precision)
