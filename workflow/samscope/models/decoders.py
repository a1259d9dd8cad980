"""The decoder of each family of SAM."""

from collections.abc import Callable
from typing import Any

import torch
from segment_anything.modeling import Sam
from torch import Tensor

from samscope.models.checkpoint import load_network
from samscope.models.decoder import Decoder
from samscope.models.features import Maps
from samscope.models.weights import Weights


class SamDecoder(Decoder):
    def __init__(self, sam: Sam, device: torch.device) -> None:
        super().__init__(sam, device)
        self._positions = sam.prompt_encoder.get_dense_pe()

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        return self.prompt_encoder(points, boxes, None)

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        return self._head.predict_masks(maps["embedding"], self._positions, sparse, dense)


class _TransformersDecoder(Decoder):
    """transformers' modules take a batch of images, which here is always one."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._positions = model.get_image_wide_positional_embeddings().to(device)
        super().__init__(model, device)

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        xy, labels = (points[0][None], points[1][None].long()) if points else (None, None)
        return self.prompt_encoder(xy, labels, None if boxes is None else boxes[None], None)


class Sam2Decoder(_TransformersDecoder):
    stretches = True

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        inputs = maps["embedding"], self._positions, sparse, dense
        finer = [maps["fine"], maps["medium"]]
        single, triple = (
            self._head(*inputs, is_multimask, finer) for is_multimask in (False, True)
        )
        logits, predicted = (torch.cat([single[n][0], triple[n][0]], dim=1) for n in (0, 1))
        return logits, predicted


class HqDecoder(_TransformersDecoder):
    """Each output is SAM's, plus the correction from HQ-SAM's extra token.

    The pass over the modules is ours. transformers' own upscales the image's embedding from
    before the prompt has reached it, transposed, which spoils the masks.
    """

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        head, count = self._head, sparse.shape[1]
        learnt = torch.cat([head.iou_token.weight, head.mask_tokens.weight, head.hq_token.weight])
        tokens = torch.cat([learnt.expand(1, count, -1, -1), sparse], dim=2)
        image = (maps["embedding"] + dense).expand(count, -1, -1, -1)
        tokens, attended = head.transformer(tokens, image, self._positions.expand_as(image), None)
        tokens = tokens.flatten(0, 1)

        coarse = head.upscale_layer_norm(head.upscale_conv1(attended.mT.reshape(image.shape)))
        plain = head.activation(head.upscale_conv2(head.activation(coarse)))
        refined = head.mask_conv2(head.activation(head.mask_norm(head.mask_conv1(plain))))
        readers = [*head.output_hypernetworks_mlps[:4], head.hq_mask_mlp]
        filters = torch.stack([read(tokens[:, 1 + n]) for n, read in enumerate(readers)], dim=1)
        logits = filters[:, :4] @ plain.flatten(2)
        correction = filters[:, 4:] @ (refined + maps["fine"]).flatten(2)
        masks = (logits + correction).unflatten(2, plain.shape[2:])
        return masks, head.iou_prediction_head(tokens[:, 0])


_DECODERS: dict[str, Callable[..., Decoder]] = {
    "sam": SamDecoder,
    "sam2": Sam2Decoder,
    "sam_hq": HqDecoder,
}


def load_decoder(weights: Weights, device: torch.device) -> Decoder:
    family, network = load_network(weights)
    return _DECODERS[family](network, device)
