"""From stored features and prompts to masks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from segment_anything.modeling import Sam
from torch import Tensor
from torch.nn import functional

from samscope.masks import Shape, fit_longest_side
from samscope.prompts.prompt import Prompt

_BATCH_SIZES = {"cpu": 4, "cuda": 64}


@dataclass(frozen=True)
class Features:
    """An encoded image. Its fields are private."""

    embedding: Tensor
    image_shape: Shape


class Decoder:
    """Gives four outputs for a prompt: the single mask, then the three multimask ones."""

    def __init__(self, sam: Sam, device: torch.device) -> None:
        self.device = device
        self.prompt_encoder = sam.prompt_encoder.to(device)
        self._mask_decoder = sam.mask_decoder.to(device)
        self._positions = self.prompt_encoder.get_dense_pe()
        self._input_side = sam.image_encoder.img_size

    @torch.no_grad()
    def decode(
        self, features: Features, prompts: Sequence[Prompt], outputs: slice = slice(None)
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """Yield each prompt's index, (4, H, W) masks and (4,) predicted IoUs, in any order."""
        for indices in _batches(prompts, _BATCH_SIZES[self.device.type]):
            batch = [prompts[index] for index in indices]
            if batch[0].is_empty:  # A strategy found no point, so nothing is segmented.
                logits = torch.zeros(len(batch), 4, 1, 1, device=self.device)
                predicted = logits.flatten(1)
            else:
                logits, predicted = self.logits(features, batch)
            for position, index in enumerate(indices):
                masks = self._upscale(logits[position, outputs], features.image_shape)
                yield index, masks, predicted[position, outputs]

    def logits(self, features: Features, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        """(B, 4, 256, 256) logits and (B, 4) predicted IoUs, for prompts of one length."""
        input_shape = fit_longest_side(features.image_shape, self._input_side)
        scale = np.divide(input_shape, features.image_shape)[::-1]

        def stack(arrays: list[np.ndarray]) -> Tensor:
            return torch.tensor(np.stack(arrays), dtype=torch.float32, device=self.device)

        points = stack([p.points * scale for p in prompts]), stack([p.labels for p in prompts])
        boxes = [p.box * np.tile(scale, 2) for p in prompts if p.box is not None]
        sparse, dense = self.prompt_encoder(
            points if len(prompts[0].points) else None, stack(boxes) if boxes else None, None
        )
        embedding = features.embedding.to(self.device, torch.float32)[None]
        logits, predicted = self._mask_decoder.predict_masks(
            embedding, self._positions, sparse, dense
        )
        return logits, predicted

    def _upscale(self, logits: Tensor, shape: Shape) -> Tensor:
        height, width = fit_longest_side(shape, self._input_side)
        padded = functional.interpolate(logits[:, None], self._input_side, mode="bilinear")
        # One output at a time: at native size, a large photo's logits take hundreds of MB.
        return torch.cat(
            [
                functional.interpolate(output[None], shape, mode="bilinear")[0] > 0
                for output in padded[..., :height, :width]
            ]
        )


def _batches(prompts: Sequence[Prompt], size: int) -> Iterator[list[int]]:
    """Batch only prompts of equal length: SAM attends to padding, which changes the mask."""
    by_length = defaultdict(list)
    for index, prompt in enumerate(prompts):
        by_length[len(prompt.points), prompt.box is None].append(index)
    for indices in by_length.values():
        for start in range(0, len(indices), size):
            yield indices[start : start + size]
