"""HQ-SAM, on transformers' modules."""

from typing import Any

import torch
from torch import Tensor

from samscope.models.encoder import Maps
from samscope.models.pretrained import PretrainedDecoder, PretrainedImageEncoder


class HqImageEncoder(PretrainedImageEncoder):
    """HQ-SAM's encoder. The decoder's fine map needs no prompt, so it is made once, here."""

    def __init__(self, model: Any, precision: str) -> None:
        super().__init__(model, precision, model.vision_encoder.layers)

    def forward(self, pixels: Tensor) -> Maps:
        head = self.model.mask_decoder
        with self._autocast(pixels):
            embedding, [early, *_] = self.model.get_image_embeddings(pixels)
            deep = head.encoder_norm(head.encoder_conv1(embedding))
            shallow = head.compress_vit_norm(head.compress_vit_conv1(early.permute(0, 3, 1, 2)))
            fine = head.encoder_conv2(head.activation(deep))
            fine += head.compress_vit_conv2(head.activation(shallow))
        return {"embedding": embedding, "fine": fine}


class HqDecoder(PretrainedDecoder):
    """Each output is SAM's, plus the correction from HQ-SAM's extra token.

    The pass over the modules is ours. transformers' own upscales the image's embedding from
    before the prompt has reached it, transposed, which spoils the masks.
    """

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        head, count = self._head, sparse.shape[1]
        learnt = torch.cat([head.iou_token.weight, head.mask_tokens.weight, head.hq_token.weight])
        tokens = torch.cat([learnt.expand(1, count, -1, -1), sparse], dim=2)
        image = (self._on_device(maps["embedding"]) + dense).expand(count, -1, -1, -1)
        tokens, attended = head.transformer(tokens, image, self._positions.expand_as(image), None)
        tokens = tokens.flatten(0, 1)

        coarse = head.upscale_layer_norm(head.upscale_conv1(attended.mT.reshape(image.shape)))
        plain = head.activation(head.upscale_conv2(head.activation(coarse)))
        refined = head.mask_conv2(head.activation(head.mask_norm(head.mask_conv1(plain))))
        readers = [*head.output_hypernetworks_mlps[:4], head.hq_mask_mlp]
        filters = torch.stack([read(tokens[:, 1 + n]) for n, read in enumerate(readers)], dim=1)
        logits = filters[:, :4] @ plain.flatten(2)
        correction = filters[:, 4:] @ (refined + self._on_device(maps["fine"])).flatten(2)
        masks = (logits + correction).unflatten(2, plain.shape[2:])
        return masks, head.iou_prediction_head(tokens[:, 0])
