"""The first SAM, on segment-anything's modules."""

import torch
from segment_anything.modeling import Sam
from torch import Tensor

from samscope.models.decoder import Decoder
from samscope.models.encoder import Encoder
from samscope.models.features import Maps
from samscope.models.mask_head import FastMaskHead, ImageTokens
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
        self.weights_changed()

    def weights_changed(self) -> None:
        self._fast = FastMaskHead(self._head, self._positions)
        self._latest: tuple[Tensor, Tensor, ImageTokens] | None = None

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None, previous: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        sparse, dense = self.prompt_encoder(points, boxes, previous)
        # With no previous mask, it is one vector, repeated for every prompt and position.
        return sparse, dense[:1, :, :1, :1] if previous is None else dense

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        """The latest image's tokens are remembered, since its next prompt starts from them too."""
        embedding = maps["embedding"]
        if self._latest and not dense.requires_grad:
            last_embedding, last_dense, image = self._latest
            if last_embedding is embedding and torch.equal(last_dense, dense):
                return self._fast(image, sparse)
        values = (self._on_device(embedding) + dense).flatten(2).mT.contiguous()
        if dense.requires_grad or dense.shape[-1] > 1:
            return self._fast(ImageTokens(values), sparse)
        self._latest = embedding, dense.clone(), (image := ImageTokens(values, kept={}))
        return self._fast(image, sparse)
