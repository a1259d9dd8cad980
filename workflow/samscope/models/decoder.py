"""From cached embeddings and prompts to masks: what every family of SAM shares."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from samscope.core.prompts import Prompt
from samscope.models.devices import Batcher, exact_fp32
from samscope.models.encoder import LOGIT_SIDE, Features, Maps, fitted_shape
from samscope.models.postprocessing import Postprocessing
from samscope.models.upscaling import to_masks

_BATCH_SIZES = {"cpu": 4, "cuda": 64}
# Large photos go in smaller batches, since each mask is made at the photo's own size.
_PIXELS_PER_PROMPT = 2**21


class Decoded(NamedTuple):
    """The (B, 4, H, W) masks, (B, 4) predicted IoUs and logits of the B prompts at `indices`."""

    indices: list[int]
    masks: Tensor
    predicted_iou: Tensor
    logits: Tensor


class Decoder(ABC):
    """A prompt encoder and mask decoder. Its outputs are the single mask, then the three others.

    It always runs in fp32: with 16 bits here, ViT-B's IoU moves by 0.01 or more on average.
    """

    stretches = False
    needs_prompt = True
    postprocessing = Postprocessing()

    def __init__(self, network: Any, device: torch.device) -> None:
        self.device = device
        self.prompt_encoder: nn.Module = network.prompt_encoder.to(device)
        self._head = network.mask_decoder.to(device).requires_grad_(False)
        self._batcher = Batcher(_BATCH_SIZES[device.type])

    def decode(
        self, features: Features, prompts: Sequence[Prompt], by_column: bool = False
    ) -> Iterator[Decoded]:
        """Predict the masks of each prompt, in batches whose order may differ from the prompts'.

        Only prompts of one length share a batch: SAM attends to padding, which alters masks.
        With `by_column`, masks lie in memory column by column, as those from run lengths do.
        """

        @torch.no_grad()
        def decode_batch(indices: list[int]) -> Decoded:
            batch = [prompts[index] for index in indices]
            if batch[0].is_empty:  # A strategy found no point, so nothing is segmented.
                logits = torch.zeros(len(batch), 4, LOGIT_SIDE, LOGIT_SIDE, device=self.device)
                predicted = logits[..., 0, 0]
            else:
                logits, predicted = self.logits(features, batch)
            shape, cut = features.image_shape, self.postprocessing.logit
            shifted = logits - cut if cut and not batch[0].is_empty else logits
            if by_column:
                masks = to_masks(shifted.mT, (shape[1], shape[0]), self.stretches).mT
            else:
                masks = to_masks(shifted, shape, self.stretches)
            return Decoded(indices, self._without_small_pieces(masks), predicted, logits)

        by_length = defaultdict(list)
        for index, prompt in enumerate(prompts):
            alone = None if prompt.previous is None else index  # A batch shares one previous mask.
            by_length[len(prompt.points), prompt.box is None, alone].append(index)
        height, width = features.image_shape
        fitting = max(self._batcher.size * _PIXELS_PER_PROMPT // (height * width), 1)
        for indices in by_length.values():
            yield from self._batcher.map(decode_batch, indices, at_most=fitting)

    @exact_fp32()
    def logits(
        self, features: Features, prompts: Sequence[Prompt], tokens: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Compute (B, 4, 256, 256) logits and (B, 4) predicted IoUs, for prompts of one length.

        Learned `tokens`, as (n, channels), are added to those of each prompt.
        """
        shape = features.image_shape
        scale = np.divide(fitted_shape(shape, self.stretches), shape)[::-1]

        def stack(arrays: list[np.ndarray]) -> Tensor:
            return torch.tensor(np.stack(arrays), dtype=torch.float32, device=self.device)

        points = stack([p.points * scale for p in prompts]), stack([p.labels for p in prompts])
        boxes = [p.box * np.tile(scale, 2) for p in prompts if p.box is not None]
        sparse, dense = self._embed_prompts(
            points if len(prompts[0].points) else None,
            stack(boxes) if boxes else None,
            None if prompts[0].previous is None else stack([prompts[0].previous[None]]),
        )
        if tokens is not None:
            sparse = torch.cat([sparse, tokens.expand(*sparse.shape[:-2], -1, -1)], dim=-2)
        return self._predict(features.maps, sparse, dense)

    @property
    def mask_decoder(self) -> nn.Module:
        return self._head

    def weights_changed(self) -> None:  # noqa: B027
        """Forget whatever was worked out from the mask decoder's weights."""

    def _without_small_pieces(self, masks: Tensor) -> Tensor:
        if not self.postprocessing.min_area:
            return masks
        on_host = masks.cpu()
        for mask in chain.from_iterable(on_host.numpy()):
            self.postprocessing.remove_small_pieces(mask, self.needs_prompt)
        return on_host.to(masks.device)

    def _on_device(self, cached: Tensor) -> Tensor:
        """Move one of an image's maps to the device, as a batch of one in fp32."""
        return cached.to(self.device).float()[None]

    @abstractmethod
    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None, previous: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Compute the prompts' sparse and dense embeddings.

        The inputs are (B, n, 2) points with their labels, (B, 4) boxes, and a lone prompt's
        (1, 1, 256, 256) previous logits.
        """

    @abstractmethod
    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        """Compute logits and predicted IoUs from the cached maps of one image."""
