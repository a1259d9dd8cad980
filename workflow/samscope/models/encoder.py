"""From images to embeddings: the preprocessing and batching that every family of SAM shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import TypeAlias, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from samscope.core.errors import InputError
from samscope.core.images import IMAGENET_MEAN, IMAGENET_STD, RGB
from samscope.core.masks import Shape, fit_longest_side
from samscope.models.devices import Batcher, exact_fp32, prefetch

INPUT_SIDE = 1024
LOGIT_SIDE = 256

# Every model has an `embedding`. The later ones add finer maps.
Maps: TypeAlias = dict[str, Tensor]

T = TypeVar("T")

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


def unencoded(image: RGB) -> Features:
    """Return the features of a model that looks at nothing but the photo."""
    return Features({}, (image.shape[0], image.shape[1]), partial(np.asarray, image))


def fitted_shape(shape: tuple[int, ...], stretches: bool, side: int = INPUT_SIDE) -> Shape:
    """Return the part of a model's square that an image fills. SAM pads, and SAM 2 stretches."""
    return (side, side) if stretches else fit_longest_side(shape, side)


def name_blocks(blocks: Sequence[int], depth: int) -> list[str]:
    """Return the names of these blocks' outputs among an image's maps."""
    if outside := [index for index in blocks if not 0 <= index < depth]:
        raise InputError(f"The encoder has blocks 0 to {depth - 1}, but no block {outside[0]}.")
    return [f"block_{index}" for index in blocks]


def is_block(name: str) -> bool:
    """Tell whether one of an image's maps is a block's output, which the decoder doesn't read."""
    return name.startswith("block_")


class ImageEncoder(nn.Module):
    """A family's network from normalised (B, 3, 1024, 1024) images to maps whose first axis is B.

    Each of its `blocks` gives (B, H, W, channels) tokens.
    """

    blocks: nn.ModuleList

    def encode(self, pixels: Tensor, blocks: Sequence[int]) -> Maps:
        """Compute the maps, and add the outputs of these blocks as (B, channels, H, W)."""
        outputs: Maps = {}

        def keep(name: str, _block: nn.Module, _inputs: object, tokens: Tensor) -> None:
            outputs[name] = tokens.permute(0, 3, 1, 2)

        with ExitStack() as hooks:
            for index, name in zip(blocks, name_blocks(blocks, len(self.blocks)), strict=True):
                hooks.enter_context(self.blocks[index].register_forward_hook(partial(keep, name)))
            return self(pixels) | outputs

    def compile_blocks(self, batch_size: int) -> None:
        """Speed up batches of this size, if the family can."""


class Encoder(ABC):
    """Resizes, normalises and batches images for a back end."""

    def __init__(self, device: torch.device, precision: str, stretches: bool) -> None:
        self.batcher, self.stretches = Batcher(_BATCH_SIZES[device.type]), stretches
        self._device = device
        # Features are small numbers, so fp16 stores them with three more bits than bf16 would.
        self._dtype = torch.float32 if precision == "fp32" else torch.float16
        statistics = 255 * np.array([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        self._mean, self._std = torch.tensor(statistics, dtype=torch.float32, device=device)

    def __call__(self, image: RGB) -> Features:
        [maps] = self._encode_batch([self._resize(image)])
        return replace(unencoded(image), maps=maps)

    def encode_all(self, items: Sequence[T], load: Callable[[T], RGB]) -> Iterator[Maps]:
        """Encode the items in order. The next images are loaded while the device works."""
        if self._device.type == "cuda" and len(items) >= _IMAGES_THAT_REPAY_COMPILING:
            self.compile()
        resized = prefetch(lambda item: self._resize(load(item)), items, 2 * self.batcher.size)
        return chain.from_iterable(self.batcher.map(self._encode_batch, resized))

    def compile(self) -> None:  # noqa: B027
        """Speed up full batches, if the back end can."""

    @abstractmethod
    def _encode(self, pixels: Tensor) -> Maps:
        """Compute the maps of normalised (B, 3, 1024, 1024) images."""

    def _resize(self, image: RGB) -> Tensor:
        height, width = fitted_shape(image.shape, self.stretches)
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized))

    def _normalise(self, images: list[Tensor]) -> Tensor:
        pixels = torch.zeros(len(images), 3, INPUT_SIDE, INPUT_SIDE, device=self._device)
        for padded, image in zip(pixels, images, strict=True):
            filled = padded[:, : image.shape[0], : image.shape[1]]
            filled.copy_(image.to(self._device).permute(2, 0, 1)).sub_(self._mean).div_(self._std)
        return pixels

    @torch.no_grad()
    def _encode_batch(self, images: list[Tensor]) -> list[Maps]:
        batch = {
            # A block's output is three times an embedding's size, and needs no more precision.
            name: maps.to(torch.float16 if is_block(name) else self._dtype).contiguous()
            for name, maps in self._encode(self._normalise(images)).items()
        }
        return [{name: maps[n] for name, maps in batch.items()} for n in range(len(images))]


class TorchEncoder(Encoder):
    """The back end for a GPU, and for HQ-SAM on any device."""

    def __init__(
        self,
        network: ImageEncoder,
        device: torch.device,
        precision: str,
        stretches: bool = False,
        blocks: Sequence[int] = (),
    ) -> None:
        super().__init__(device, precision, stretches)
        self._network, self._blocks = network.to(device), blocks

    def compile(self) -> None:
        self._network.compile_blocks(self.batcher.size)

    def _encode(self, pixels: Tensor) -> Maps:
        with exact_fp32():
            pixels = pixels.contiguous(memory_format=torch.channels_last)  # It convolves fastest.
            return self._network.encode(pixels, self._blocks)
