"""SAM 2.1, on transformers' modules."""

from typing import Any

import torch
from torch import Tensor

from samscope.models.encoder import Maps
from samscope.models.pretrained import PretrainedDecoder, PretrainedImageEncoder


class Sam2ImageEncoder(PretrainedImageEncoder):
    def __init__(self, model: Any, precision: str) -> None:
        super().__init__(model, precision, model.vision_encoder.backbone.blocks)

    def forward(self, pixels: Tensor) -> Maps:
        with self._autocast(pixels):
            levels = self.model.get_image_embeddings(pixels)
        return dict(zip(("fine", "medium", "embedding"), levels, strict=True))


class Sam2Decoder(PretrainedDecoder):
    stretches = True

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        maps = {name: self._on_device(stored) for name, stored in maps.items()}
        inputs = maps["embedding"], self._positions, sparse, dense
        finer = [maps["fine"], maps["medium"]]
        single, triple = (
            self._head(*inputs, is_multimask, finer) for is_multimask in (False, True)
        )
        logits, predicted = (torch.cat([single[n][0], triple[n][0]], dim=1) for n in (0, 1))
        return logits, predicted
