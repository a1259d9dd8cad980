"""What an encoder hands to a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.core.masks import Shape, fit_longest_side
from samscope.models.devices import Batcher, exact_fp32, prefetch

INPUT_SIDE = 1024
LOGIT_SIDE = 256

# Every model has an `embedding`. The later ones add finer maps.
Maps: TypeAlias = dict[str, Tensor]

T = TypeVar("T")

# Part of every stored feature's key. Raise it whenever a change alters more than rounding.
ENCODER_VERSION = 1
_BATCH_SIZES = {"cpu": 1, "cuda": 8}
# Compiling takes some 20 s, and saves a GPU some 10 ms an image.
_IMAGES_THAT_REPAY_COMPILING = 2000


@dataclass(frozen=True)
class Features:
    """An encoded image. Its fields are private."""

    maps: Maps
    image_shape: Shape
    # A tuned model may look at the photo itself.
    pixels: Callable[[], RGB] | None = None


def fitted_shape(shape: tuple[int, ...], stretches: bool, side: int = INPUT_SIDE) -> Shape:
    """The part of a model's square that an image fills: SAM pads it, and SAM 2 stretches it."""
    return (side, side) if stretches else fit_longest_side(shape, side)


class Encoder(ABC):
    stretches = False

    def __init__(self, device: torch.device, precision: str) -> None:
        self.batcher = Batcher(_BATCH_SIZES[device.type])
        self._device, self._is_bf16 = device, precision == "bf16"
        statistics = 255 * np.array([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        self._mean, self._std = torch.tensor(statistics, dtype=torch.float32, device=device)

    def __call__(self, image: RGB) -> Features:
        [maps] = self._encode_batch([self._resize(image)])
        return Features(maps, (image.shape[0], image.shape[1]), partial(np.asarray, image))

    def encode_all(self, items: Sequence[T], load: Callable[[T], RGB]) -> Iterator[Maps]:
        """In order. The next images are loaded while the device works on these."""
        if self._device.type == "cuda" and len(items) >= _IMAGES_THAT_REPAY_COMPILING:
            self.compile()
        resized = prefetch(lambda item: self._resize(load(item)), items, 2 * self.batcher.size)
        return chain.from_iterable(self.batcher.map(self._encode_batch, resized))

    def compile(self) -> None:  # noqa: B027
        """Speed up full batches, if this family can."""

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Maps:
        """From normalised (B, 3, 1024, 1024) images to maps whose first axis is B."""

    def _resize(self, image: RGB) -> Tensor:
        height, width = fitted_shape(image.shape, self.stretches)
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized))

    @torch.no_grad()
    def _encode_batch(self, images: list[Tensor]) -> list[Maps]:
        # Channels last, as photos are stored, which also convolves fastest.
        square = torch.zeros(len(images), INPUT_SIDE, INPUT_SIDE, 3, device=self._device)
        pixels = square.permute(0, 3, 1, 2)
        for padded, image in zip(pixels, images, strict=True):
            planes = image.to(self._device).permute(2, 0, 1).contiguous()
            padded[:, : image.shape[0], : image.shape[1]] = (planes - self._mean) / self._std
        # Features are small numbers, so fp16 stores them with three more bits than bf16 would.
        dtype = torch.float16 if self._is_bf16 else torch.float32
        with exact_fp32():
            batch = {
                name: maps.to(dtype).contiguous() for name, maps in self._encode(pixels).items()
            }
        return [{name: maps[n] for name, maps in batch.items()} for n in range(len(images))]

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._is_bf16)
