"""SAM 2.1, on transformers' modules."""

from typing import Any

import torch
import transformers
from torch import Tensor

from samscope.models.encoder import Maps
from samscope.models.pretrained import PretrainedDecoder, PretrainedImageEncoder

_ATTENTION = "samscope_heads_as_batch"


def _attend_with_heads_as_batch(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, *, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Compute plain attention for transformers, in a form that OpenVINO compiles correctly.

    Given transformers' own form, OpenVINO 2026.5 gets one block of SAM 2.1 tiny wrong in bf16.
    """
    queries, keys, values = (each.flatten(0, 1) for each in (query, key, value))
    weights = (queries * scaling @ keys.transpose(1, 2)).softmax(dim=-1)
    return (weights @ values).reshape(query.shape).transpose(1, 2), None


class Sam2ImageEncoder(PretrainedImageEncoder):
    def __init__(self, model: Any, precision: str) -> None:
        super().__init__(model, precision, model.vision_encoder.backbone.blocks)
        transformers.AttentionInterface.register(_ATTENTION, _attend_with_heads_as_batch)

    def forward(self, pixels: Tensor) -> Maps:
        attention = _ATTENTION if torch.jit.is_tracing() else "sdpa"
        self.model.vision_encoder.backbone.set_attn_implementation(attention)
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
