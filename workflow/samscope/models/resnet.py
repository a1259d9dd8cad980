"""A ResNet's first layers under torchvision's names, which timm shares and transformers doesn't."""

import re
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.core.masks import fit_longest_side
from samscope.models.weights import Weights

_FROM_TRANSFORMERS = {
    r"^(resnet\.)?embedder\.embedder\.convolution": "conv1",
    r"^(resnet\.)?embedder\.embedder\.normalization": "bn1",
    **{
        rf"^(resnet\.)?encoder\.stages\.0\.layers\.(\d)\.layer\.{index}\.{theirs}": (
            rf"layer1.\2.{ours}{index + 1}"
        )
        for index in (0, 1)
        for theirs, ours in (("convolution", "conv"), ("normalization", "bn"))
    },
}

_INPUT_SIDE = 1024


def load_renamed(weights: Weights) -> dict[str, Any]:
    """Read the tensors, giving those of transformers' ResNet the names that torchvision uses."""
    state = weights.load()
    for pattern, name in _FROM_TRANSFORMERS.items():
        state = {re.sub(pattern, name, key): value for key, value in state.items()}
    return state


class ResNetStem:
    """A ResNet's first convolution, whose outputs describe textures."""

    def __init__(self, weights: Weights) -> None:
        self.weights, state = weights, load_renamed(weights)
        try:
            self._filters, self._gain, self._offset = (
                state[key].float() for key in ("conv1.weight", "bn1.weight", "bn1.bias")
            )
        except KeyError as error:
            raise InputError(f"{weights.source} isn't a ResNet: it has no {error}.") from error

    @torch.no_grad()
    def __call__(self, image: RGB, rectify: bool = True) -> NDArray[Any]:
        """Compute (h, w, 64) features, at half the size of the image brought to 1024 px.

        With `rectify`, the convolution is followed by normalisation and ReLU. The statistics
        are the image's own, as in the authors' code, which leaves batch norm in training mode.
        """
        height, width = fit_longest_side(image.shape, _INPUT_SIDE)
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        scaled = torch.from_numpy(np.array(resized)) / 255
        pixels = (scaled - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
        features = functional.conv2d(pixels[None].permute(0, 3, 1, 2), self._filters, None, 2, 3)
        if rectify:
            features = functional.batch_norm(
                features, None, None, self._gain, self._offset, training=True
            ).relu_()
        return features[0].permute(1, 2, 0).numpy()
