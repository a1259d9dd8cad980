"""The first layer of a ResNet, as a map of texture features."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.images import RGB
from samscope.core.masks import fit_longest_side
from samscope.models.imagenet import IMAGENET_MEAN, IMAGENET_STD
from samscope.models.resnet import load_renamed
from samscope.models.weights import Weights

_INPUT_SIDE = 1024


class TextureStem:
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
        """(h, w, 64) features, at half the size of the image brought to 1024 px.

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
