"""A ResNet's first layers under torchvision's names, which timm shares and transformers doesn't."""

import re
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.core.masks import fit_longest_side
from samscope.models.weights import Weights

_FROM_TRANSFORMERS = {
    r"^(resnet\.)?embedder\.embedder\.convolution": "conv1",
    r"^(resnet\.)?embedder\.embedder\.normalization": "bn1",
    **{
        rf"^(resnet\.)?encoder\.stages\.{stage}\.layers\.(\d)\.{theirs}": (
            rf"layer{stage + 1}.\2.{ours}"
        )
        for stage in range(3)
        for theirs, ours in (
            (r"layer\.0\.convolution", "conv1"),
            (r"layer\.0\.normalization", "bn1"),
            (r"layer\.1\.convolution", "conv2"),
            (r"layer\.1\.normalization", "bn2"),
            (r"shortcut\.convolution", "downsample.0"),
            (r"shortcut\.normalization", "downsample.1"),
        )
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


class _Block(nn.Module):
    """Two convolutions and a shortcut. A block that widens also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample.extend([shortcut, nn.BatchNorm2d(outputs)])

    def forward(self, values: Tensor) -> Tensor:
        changed = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu_()))
        return changed.add_(self.downsample(values)).relu_()


class ResNetEncoder(nn.Module):
    """The stem and the first three stages of ResNet-18, on which a U-Net is built."""

    CHANNELS, STRIDE = (64, 64, 128, 256), 16

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs))
            for inputs, outputs in pairwise(self.CHANNELS)
        )

    @classmethod
    def pretrained(cls, weights: Weights) -> Self:
        """Build the encoder with a checkpoint's weights."""
        encoder, state = cls(), load_renamed(weights)
        try:
            encoder.load_state_dict({key: state[key] for key in encoder.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{weights.source} isn't a ResNet-18.") from error
        return encoder

    def forward(self, pixels: Tensor) -> list[Tensor]:
        """Compute features at 1/2, 1/4, 1/8 and 1/16 of the size of `standardised` pixels."""
        stem = self.bn1(self.conv1(pixels)).relu_()
        first = self.layer1(functional.max_pool2d(stem, 3, 2, 1))
        second = self.layer2(first)
        return [stem, first, second, self.layer3(second)]


def standardised(pixels: Tensor) -> Tensor:
    """Scale (B, 3, H, W) pixels from 0 to 255 as the ResNet's training images were scaled."""
    mean, deviation = (pixels.new_tensor(x)[:, None, None] for x in (IMAGENET_MEAN, IMAGENET_STD))
    return ((pixels / 255 - mean) / deviation).contiguous(memory_format=torch.channels_last)
