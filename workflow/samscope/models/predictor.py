"""`load_model`, and the loading of any family's encoder or decoder from its weights."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.photo_values import convert_array
from samscope.core.prompts import Prompt
from samscope.models.decoder import Decoder
from samscope.models.devices import float_precision, resolve_device, resolve_precision
from samscope.models.encoder import (
    LOGIT_SIDE,
    Encoder,
    Features,
    ImageEncoder,
    TorchEncoder,
    fitted_shape,
    unencoded,
)
from samscope.models.finetuned import apply_finetuning, warn_of_scale
from samscope.models.openvino_encoder import OpenVinoEncoder
from samscope.models.postprocessing import Postprocessing
from samscope.models.registry import DECODERS, FAMILIES, HUB_NAMES
from samscope.models.unet import Labelling
from samscope.models.unet_decoder import UNetDecoder
from samscope.models.weights import Checkpoint, Weights, find_weights

# About what SAM's own logits reach, well inside a mask and well outside it.
_SURE_LOGIT = 8


def find_sam_weights(name: str) -> Weights:
    """Find a SAM's weights by its short name, its hub name or its path."""
    return find_weights(name, HUB_NAMES.get(name, name))


def load_encoder(
    weights: Checkpoint, device: torch.device, precision: str, blocks: Sequence[int] = ()
) -> Encoder:
    """Load the image encoder on the back end that suits the device.

    The output of each of `blocks`, counted from 0, joins an image's maps as `block_<index>`.
    """
    family = FAMILIES[family_of(weights)]

    def load_network(precision: str = "fp32") -> ImageEncoder:
        return family.encoder(family.load(weights), precision)

    if device.type == "cpu" and family.converts_to_openvino:
        return OpenVinoEncoder(weights, load_network, precision, family.stretches, blocks)
    if precision == "int8":
        raise InputError(f"{weights.name} can't run in int8. Choose the precision auto.")
    return TorchEncoder(load_network(precision), device, precision, family.stretches, blocks)


def load_random_encoder(
    weights: Weights, device: torch.device, precision: str, blocks: Sequence[int], seed: int
) -> Encoder:
    """Build an encoder with the architecture of these weights, but as it was before training."""
    family = FAMILIES[family_of(weights)]
    network = family.load(weights)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for module in network.modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
                continue
            # These are position embeddings, which start at zero, and hand-written layer norms.
            for name, parameter in module.named_parameters(recurse=False):
                parameter.fill_(float(name == "weight"))
    precision = float_precision(precision, device)
    encoder = family.encoder(network, precision)
    return TorchEncoder(encoder, device, precision, family.stretches, blocks)


@cache
def later_blocks(weights: Weights) -> list[int]:
    """Return the indices of the blocks that end a half, three quarters and all of the encoder."""
    family = FAMILIES[family_of(weights)]
    depth = len(family.encoder(family.load(weights), "fp32").blocks)
    return sorted({math.ceil(depth * quarters / 4) - 1 for quarters in (2, 3, 4)})


def blocks_of(weights: Weights) -> list[int]:
    """Return the blocks whose outputs a model needs beside the embedding."""
    return later_blocks(weights) if weights.reads_blocks else []


def encoder_of(weights: Weights, device: torch.device, precision: str) -> Callable[[RGB], Features]:
    """Load what makes the features that a model's decoder needs, which may take no network."""
    if not weights.uses_sam:
        return unencoded
    return load_encoder(weights, device, precision, blocks_of(weights))


def load_decoder(weights: Weights, device: torch.device) -> Decoder:
    """Load the prompt encoder and mask decoder, with any fine-tuning that the weights carry."""
    require_known_family(weights)
    family = FAMILIES[family_of(weights)]
    state = safetensors.torch.load_file(weights.tuned) if weights.tuned else {}
    postprocessing = Postprocessing(weights.threshold, weights.min_area, weights.block_share)
    if weights.classes:
        labelling = Labelling(weights.classes, weights.finds_objects, weights.classes_overlap)
        return UNetDecoder(
            state, labelling, weights.scale, postprocessing, device, family.stretches
        )
    network = family.load(weights)
    if state and not weights.tuned_for:
        network.prompt_encoder.load_state_dict(
            {name.removeprefix("prompt_encoder."): tensor for name, tensor in state.items()}
        )
    decoder = DECODERS[family_of(weights)](network, device)
    decoder.postprocessing = postprocessing
    return apply_finetuning(decoder, state, weights.tuned_for) if weights.tuned_for else decoder


def family_of(weights: Checkpoint) -> str:
    """Read the family from the config.json beside the weights. With none, it is the first SAM."""
    path, model_type = Path(weights.path), None
    if path.name == "model.safetensors" and (config := path.with_name("config.json")).exists():
        model_type = json.loads(config.read_bytes()).get("model_type")
    return next((name for name, each in FAMILIES.items() if model_type in each.model_types), "sam")


def require_known_family(weights: Checkpoint) -> None:
    """Refuse weights whose config.json names a kind of model that none of the families is."""
    path = Path(weights.path)
    if path.name != "model.safetensors" or not (config := path.with_name("config.json")).exists():
        return
    known = [name for family in FAMILIES.values() for name in family.model_types]
    if (model_type := json.loads(config.read_bytes()).get("model_type")) not in (None, *known):
        raise InputError(
            f"{weights.source} is a model of type {model_type!r}, and samscope can load only "
            f"{', '.join(known)}. Write a class for it, as docs/leaderboard.md shows."
        )


class _Outputs(NamedTuple):
    masks: NDArray[np.bool_]
    predicted_iou: NDArray[np.float32]


class Prediction(_Outputs):
    """The pair `masks, predicted_iou`. Output 0 is the single mask, and 1 to 3 the multimask.

    Beside the pair it has `logits`, (4, 256, 256), of which `predict` takes one as `previous`.
    """

    logits: NDArray[np.float32]


class PredictedObject(NamedTuple):
    """One object, or all the pixels of one class, that a model found with no prompt."""

    class_name: str
    mask: NDArray[np.bool_]
    predicted_iou: float


class Model:
    """A SAM from `load_model`. Encode an image once with `embed`, and prompt it with `predict`."""

    def __init__(self, weights: Weights, device: str, precision: str) -> None:
        require_known_family(weights)
        hardware = resolve_device(device)
        self.name, self.device = weights.name, hardware.type
        self.precision = resolve_precision(precision, hardware)
        self._encoder = encoder_of(weights, hardware, self.precision)
        self._decoder = load_decoder(weights, hardware)
        self._weights, self._has_warned = weights, False
        self.photo_rules = weights.photo_rules

    def embed(self, image: ArrayLike) -> Features:
        """Encode an image, so that `predict` can answer any number of prompts on it.

        This is the costly call. It takes seconds on a CPU, where a prompt takes milliseconds.

        Parameters
        ----------
        image : (H, W, 3) array of uint8
            An RGB image of any size. A grey or an RGBA image is converted. A tuned model also
            takes the values of a photo like those that it was tuned on, with all its bands last.
            It picks its own bands and applies its own range. An item's `image` is never converted
            twice.

        Returns
        -------
        features : Features
            The image's embedding, to pass to `predict`.

        Examples
        --------
        >>> import samscope, skimage.data
        >>> model = samscope.load_model("vit_b")
        >>> features = model.embed(skimage.data.coffee())
        >>> model.predict(features, points=[[290, 130]], labels=[1]).masks.shape
        (4, 400, 600)
        """
        pixels = np.asarray(convert_array(image, self.photo_rules))
        if self._weights.tuned_for == "none" and not self._has_warned:
            self._has_warned = warn_of_scale(self._weights, pixels.shape, is_tiled=False)
        return self._encoder(pixels)

    def predict(
        self,
        features: Features,
        points: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        box: ArrayLike | None = None,
        *,
        previous: ArrayLike | None = None,
    ) -> Prediction:
        """Predict the four masks of one prompt.

        A prompt needs points, a box or both, unless the model was tuned with no prompt.

        Parameters
        ----------
        features : Features
            The image's embedding, from `embed`.
        points : (n, 2) array, optional
            Points as (x, y), in the image's own pixels.
        labels : (n,) array, optional
            For each point, 1 to include it in the mask or 0 to exclude it.
        box : (4,) array, optional
            The box as (x0, y0, x1, y1), with inclusive pixel indices.
        previous : array, optional
            A mask to refine: one of an earlier prediction's `logits`, or an (H, W) boolean mask.

        Returns
        -------
        prediction : Prediction
            The pair `masks, predicted_iou`: (4, H, W) boolean masks, and SAM's estimate of each
            one's IoU. Mask 0 is SAM's single output, and masks 1 to 3 are its multimask outputs.
            The attribute `logits` has the (4, 256, 256) logits.

        Examples
        --------
        >>> import samscope, skimage.data
        >>> model = samscope.load_model("vit_b")
        >>> features = model.embed(skimage.data.coffee())
        >>> masks, predicted_iou = model.predict(features, box=[170, 15, 415, 310])
        >>> cup = masks[predicted_iou.argmax()]
        >>> cup.shape
        (400, 600)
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

    def predict_objects(self, features: Features) -> list[PredictedObject]:
        """Predict each class's mask, or each separate object, as the model was tuned to.

        It needs a model from `tune` with no prompt, for which `predict` joins these masks in one.

        Parameters
        ----------
        features : Features
            The image's features, from `embed`.

        Returns
        -------
        objects : list
            For each mask that isn't empty, its `class_name`, the (H, W) boolean `mask`, and its
            `predicted_iou`.

        Examples
        --------
        >>> import samscope
        >>> data = samscope.read_dataset("images", "masks")
        >>> _ = samscope.tune(data, "unet.safetensors", prompt="none", method="unet")
        >>> model = samscope.load_model("unet.safetensors")
        >>> image = next(iter(data)).image
        >>> [each.class_name for each in model.predict_objects(model.embed(image))]
        ['object']
        """
        if not isinstance(decoder := self._decoder, UNetDecoder):
            raise InputError(
                f"{self.name} knows no classes or objects. Tune a model with no prompt, or call "
                "`predict`."
            )
        objects = []
        for found in decoder.find(decoder.draw_all(features).logits):
            if found.mask.any():
                mask = np.zeros(features.image_shape, bool)
                mask[found.part] = found.mask
                name, predicted_iou = self._weights.classes[found.category], found.decoded[2][0, 0]
                objects.append(PredictedObject(name, mask, float(predicted_iou)))
        return objects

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
    """Load a SAM, and download its weights if need be.

    On a CPU, the image encoder of SAM or SAM 2.1 is converted for OpenVINO the first time. The
    result is kept in `~/.cache/samscope`, or in the folder that `SAMSCOPE_CACHE` names.

    Parameters
    ----------
    name : str or Path
        A short name such as `vit_b`, `vit_l`, `vit_h`, `sam2_tiny` or `hq_vit_b`, a name on the
        Hugging Face hub, a checkpoint, or a model that `tune` wrote.
    device : {"auto", "cpu", "cuda"}
        Where the model runs. `auto` takes a GPU if there is one.
    precision : {"auto", "fp32", "bf16", "int8"}
        The image encoder's precision. `auto` takes bf16 where the device has instructions for it.
        The decoder always runs in fp32.

    Returns
    -------
    model : Model
        The model, with the methods `embed` and `predict`.

    References
    ----------
    .. [1] A. Kirillov et al., "Segment Anything", ICCV 2023.

    Examples
    --------
    >>> import samscope
    >>> model = samscope.load_model("vit_b", device="cpu")
    >>> model.name, model.device
    ('vit_b', 'cpu')
    """
    return Model(find_sam_weights(str(name)), device, precision)
