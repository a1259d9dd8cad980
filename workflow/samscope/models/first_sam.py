"""The first SAM, on segment-anything's modules."""

import torch
from segment_anything.modeling import Sam
from torch import Tensor

from samscope.models.decoder import Decoder
from samscope.models.encoder import Encoder
from samscope.models.features import Maps
from samscope.models.vit import FastViT


class SamEncoder(Encoder):
    def __init__(self, sam: Sam, device: torch.device, precision: str) -> None:
        super().__init__(device, precision)
        dtype = torch.bfloat16 if self._is_bf16 else torch.float32
        self._vit = FastViT(sam.image_encoder.to(device), dtype)

    def compile(self) -> None:
        self._vit.compile(self.batcher.size)

    def _encode(self, pixels: Tensor) -> Maps:
        return {"embedding": self._vit(pixels)}


class SamDecoder(Decoder):
    def __init__(self, sam: Sam, device: torch.device) -> None:
        super().__init__(sam, device)
        self._positions = sam.prompt_encoder.get_dense_pe()

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None, previous: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return self.prompt_encoder(points, boxes, previous)

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        return self._head.predict_masks(maps["embedding"], self._positions, sparse, dense)
