"""The first five convolutions of a VGG19, or of a ResNet that stands in for it."""

import torch
from torch import Tensor
from torch.nn import functional

from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD
from samscope.models.resnet import load_renamed
from samscope.models.weights import Weights

_VGG_LAYERS = [f"features.{index}" for index in (0, 2, 5, 7, 10)]
_RESNET_LAYERS = {"conv1": "bn1"} | {
    f"layer1.{block}.conv{number}": f"layer1.{block}.bn{number}"
    for block in (0, 1)
    for number in (1, 2)
}


class StyleFeatures:
    """A network from (B, 3, H, W) images in [0, 1] to five layers' outputs, before their ReLUs.

    The first convolution is always in fp32, since bf16 can't hold a pixel to within a grey level.
    """

    def __init__(self, weights: Weights, device: torch.device, precision: str = "fp32") -> None:
        state = load_renamed(weights)
        self._is_vgg = "features.0.weight" in state
        try:
            if self._is_vgg:
                layers = [(state[f"{name}.weight"], state[f"{name}.bias"]) for name in _VGG_LAYERS]
            else:
                layers = [_fuse(state, *names) for names in _RESNET_LAYERS.items()]
        except KeyError as error:
            raise InputError(
                f"models.{weights.name} is neither a VGG19 nor a ResNet-18: it has no {error}."
            ) from error
        self.device, self.dtype = device, torch.bfloat16 if precision == "bf16" else torch.float32
        # A ResNet-18 is the paper's own network for textures, but not for styles.
        origin = weights.stand_in or ("" if self._is_vgg else weights.name)
        self.stand_in = origin and f"style features from {origin}"
        self._layers = [
            (filters.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype))
            for (filters, bias), dtype in zip(
                layers, [torch.float32, *[self.dtype] * 4], strict=True
            )
        ]
        self._mean, self._std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)

    def __call__(self, images: Tensor) -> list[Tensor]:
        normalised = (images - self._mean[:, None, None]) / self._std[:, None, None]
        return self._vgg(normalised) if self._is_vgg else self._resnet(normalised)

    def _vgg(self, pixels: Tensor) -> list[Tensor]:
        outputs = [self._convolve(0, pixels)]
        for index in range(1, 5):
            # Pooling and ReLU commute, and this order leaves ReLU a quarter of the work.
            last = functional.max_pool2d(outputs[-1], 2) if index % 2 == 0 else outputs[-1]
            outputs.append(self._convolve(index, last.relu()))
        return outputs

    def _resnet(self, pixels: Tensor) -> list[Tensor]:
        outputs = [self._convolve(0, pixels, stride=2)]
        trunk = functional.max_pool2d(outputs[0], 3, stride=2, padding=1).relu()
        for index in (1, 3):
            outputs.append(self._convolve(index, trunk))
            outputs.append(self._convolve(index + 1, outputs[-1].relu()))
            trunk = (trunk + outputs[-1]).relu()
        return outputs

    def _convolve(self, index: int, values: Tensor, stride: int = 1) -> Tensor:
        filters, bias = self._layers[index]
        padding = filters.shape[-1] // 2
        return functional.conv2d(values, filters, bias, stride, padding).to(self.dtype)


def _fuse(state: dict[str, Tensor], convolution: str, norm: str) -> tuple[Tensor, Tensor]:
    """Fuse a convolution and its batch norm, with the saved statistics, into one convolution."""
    gain = state[f"{norm}.weight"] / (state[f"{norm}.running_var"] + 1e-5).sqrt()
    bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    return state[f"{convolution}.weight"] * gain[:, None, None, None], bias
