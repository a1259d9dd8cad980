"""The U-Net that `tune` trains with no prompt, on the first stages of a pretrained ResNet-18."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from samscope.core.images import RGB
from samscope.models.devices import exact_fp32
from samscope.models.resnet import ResNetEncoder, standardised

# Objects are rare, so an untrained network takes every pixel for background.
_PRIOR_LOGIT = -4
# The mean of a rectified standard normal. Without it, the last layer's first steps make all its
# weights negative, and no logit can rise above the bias for hundreds of steps.
_MEAN_ACTIVATION = 0.4


@dataclass(frozen=True)
class Labelling:
    """What a U-Net learns: a mask for each of its classes, and perhaps their separate objects.

    Unless `classes_overlap`, a pixel has only one class.
    """

    classes: Sequence[str]
    finds_objects: bool = False
    classes_overlap: bool = False

    @property
    def layers(self) -> list[range]:
        """Group the classes' indices, so that those of one group compete for each pixel."""
        indices = range(len(self.classes))
        return [range(n, n + 1) for n in indices] if self.classes_overlap else [indices]

    @property
    def outputs(self) -> int:
        """Count the outputs: one for each class, and then one for each layer's insides."""
        return len(self.classes) + self.finds_objects * len(self.layers)


class UNet(nn.Module):
    """A ResNet encoder with a light decoder. `seen` describes the images that it was trained on."""

    seen: Tensor

    def __init__(self, encoder: ResNetEncoder, outputs: int) -> None:
        super().__init__()
        self.encoder, self.top = encoder, convolution_layer(256, 64, size=1)
        self.context = nn.ModuleList(convolution_layer(64, 64, dilation=n) for n in (1, 2))
        self.skips = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in ((128, 64), (64, 48), (64, 32)))
        self.ups = nn.ModuleList(
            convolution_layer(*pair) for pair in ((64, 48), (48, 32), (32, 32))
        )
        # A layer at full size would cost as much as the encoder. So the last one works at half
        # size, looks at the photo itself, and gives four pixels at each place.
        self.detail, self.last = nn.Conv2d(3, 32, 4, 2, 1), nn.Conv2d(32, 4 * outputs, 3, 1, 1)
        assert self.last.bias is not None
        nn.init.zeros_(self.last.weight)
        nn.init.constant_(self.last.bias, _PRIOR_LOGIT)
        self.register_buffer("seen", torch.zeros(0))
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self:
        network = cls(ResNetEncoder(), len(state["last.bias"]) // 4)
        network.seen = torch.empty_like(state["seen"])
        network.load_state_dict(state)
        return network

    @classmethod
    def for_inference(cls, state: Mapping[str, Tensor]) -> Self:
        """Build the network with each batch norm folded into the convolution before it."""
        network = cls.from_state(state).eval()
        for parent in list(network.modules()):
            children = list(parent.named_children())
            for (first, convolution), (second, norm) in pairwise(children):
                if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                    setattr(parent, second, nn.Identity())
        return network

    def forward(self, pixels: Tensor) -> Tensor:
        """Compute the (B, outputs, H, W) logits of pixels whose sides are multiples of 16."""
        return self._decode(inputs := standardised(pixels), self.encoder(inputs))

    @torch.no_grad()
    @exact_fp32()
    def draw(self, image: RGB, scale: float) -> tuple[Tensor, float]:
        """Compute an image's (outputs, H, W) logits at a working `scale`, and its novelty.

        The logits are the mean of those of the image and of the image turned by half a circle.
        """
        pixels = rescaled(torch.tensor(image, device=self.seen.device).permute(2, 0, 1), scale)
        inputs = standardised(padded(pixels))
        features = self.encoder(inputs)
        turned = self._decode(other := inputs.flip(2, 3), self.encoder(other)).flip(2, 3)
        logits = self._decode(inputs, features).lerp_(turned, 0.5)
        logits = logits[..., : pixels.shape[1], : pixels.shape[2]]
        logits = functional.interpolate(logits, image.shape[:2], mode="bilinear")[0]
        return logits, self._novelty(_descriptor(features))

    @torch.no_grad()
    def remember(self, images: Sequence[Tensor]) -> None:
        """Describe the training images, which are (3, h, w) pixels at the working scale."""
        inputs = (standardised(padded(each.to(self.seen.device))) for each in images)
        self.seen = torch.stack([_descriptor(self.eval().encoder(each)) for each in inputs])

    def _decode(self, inputs: Tensor, features: list[Tensor]) -> Tensor:
        values = self.top(features[-1])
        for layer in self.context:
            values = values + layer(values)
        for skip, up, finer in zip(self.skips, self.ups, features[-2::-1], strict=True):
            values = skip(finer).add_(functional.interpolate(values, scale_factor=2))
            values = up(values.add_(self.detail(inputs)) if finer is features[0] else values)
        return functional.pixel_shuffle(self.last(values - _MEAN_ACTIVATION), 2)

    def _novelty(self, descriptor: Tensor) -> float:
        """Divide an image's distance from its nearest training image by the largest among those.

        Of images that are like n training images, about one in n + 1 comes out above 1.
        """
        if len(self.seen) < 2 or len(seen := self.seen.unique(dim=0)) < 2:
            return 0
        largest = torch.cdist(seen, seen).fill_diagonal_(torch.inf).amin(dim=1).max()
        return float((seen - descriptor).norm(dim=1).min() / largest)


def rescaled(planes: Tensor, scale: float) -> Tensor:
    """Resize (C, H, W) planes by a factor, as floats."""
    if scale == 1:
        return planes.float()
    size = [max(round(length * scale), 1) for length in planes.shape[1:]]
    return functional.interpolate(planes[None].float(), size, mode="bilinear", antialias=True)[0]


def padded(pixels: Tensor) -> Tensor:
    """Make a batch of one image, with its edge repeated until the encoder's stride divides it."""
    below, right = (-length % ResNetEncoder.STRIDE for length in pixels.shape[1:])
    return functional.pad(pixels[None].float(), (0, right, 0, below), mode="replicate")


def _descriptor(features: Sequence[Tensor]) -> Tensor:
    """Describe an image by the mean of each of the encoder's channels."""
    return torch.cat([each[0].mean(dim=(1, 2)) for each in features])


def convolution_layer(inputs: int, outputs: int, size: int = 3, dilation: int = 1) -> nn.Module:
    """Build a convolution with batch norm and ReLU."""
    convolution = nn.Conv2d(inputs, outputs, size, 1, dilation * (size // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))
