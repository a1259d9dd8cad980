"""SAM 2.1 and HQ-SAM, the two families that run on transformers' modules."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from samscope.core.errors import InputError
from samscope.models.decoder import Decoder
from samscope.models.encoder import ImageEncoder, Maps
from samscope.models.weights import Checkpoint

_ATTENTION = "samscope_heads_as_batch"


def load_pretrained(weights: Checkpoint, builder: str) -> Any:
    """Load a frozen network in fp32. `builder` names its class in transformers."""
    transformers.logging.set_verbosity_error()  # It warns of SAM 2's unused parts for video.
    transformers.logging.disable_progress_bar()
    folder = Path(weights.path).parent
    model, report = getattr(transformers, builder).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"The weights in {folder} lack {missing[0]}.")
    return model.eval().requires_grad_(False)


class _TransformersEncoder(ImageEncoder):
    def __init__(self, model: Any, precision: str, blocks: nn.ModuleList) -> None:
        super().__init__()
        self.model, self._is_bf16 = model, precision == "bf16"
        # Past nn.Module's own bookkeeping, since the tracer refuses a module with two parents.
        vars(self)["blocks"] = blocks

    def _autocast(self, pixels: Tensor) -> torch.autocast:
        return torch.autocast(pixels.device.type, torch.bfloat16, enabled=self._is_bf16)


class _TransformersDecoder(Decoder):
    """A decoder on transformers' modules. They take a batch of images, which here is always one."""

    def __init__(self, model: Any, device: torch.device) -> None:
        self._positions = model.get_image_wide_positional_embeddings().to(device)
        super().__init__(model, device)

    def _embed_prompts(
        self, points: tuple[Tensor, Tensor] | None, boxes: Tensor | None, previous: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        xy, labels = (points[0][None], points[1][None].long()) if points else (None, None)
        return self.prompt_encoder(xy, labels, None if boxes is None else boxes[None], previous)


def _attend_with_heads_as_batch(
    _module: Any, query: Tensor, key: Tensor, value: Tensor, *, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Compute plain attention for transformers, in a form that OpenVINO compiles correctly.

    Given transformers' own form, OpenVINO 2026.5 gets one block of SAM 2.1 tiny wrong in bf16.
    """
    queries, keys, values = (each.flatten(0, 1) for each in (query, key, value))
    weights = (queries * scaling @ keys.transpose(1, 2)).softmax(dim=-1)
    return (weights @ values).reshape(query.shape).transpose(1, 2), None


class Sam2ImageEncoder(_TransformersEncoder):
    def __init__(self, model: Any, precision: str) -> None:
        super().__init__(model, precision, model.vision_encoder.backbone.blocks)
        transformers.AttentionInterface.register(_ATTENTION, _attend_with_heads_as_batch)

    def forward(self, pixels: Tensor) -> Maps:
        attention = _ATTENTION if torch.jit.is_tracing() else "sdpa"
        self.model.vision_encoder.backbone.set_attn_implementation(attention)
        with self._autocast(pixels):
            levels = self.model.get_image_embeddings(pixels)
        return dict(zip(("fine", "medium", "embedding"), levels, strict=True))


class Sam2Decoder(_TransformersDecoder):
    stretches = True

    def _predict(self, maps: Maps, sparse: Tensor, dense: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self._on_device(maps["embedding"]), self._positions, sparse, dense
        finer = [self._on_device(maps[name]) for name in ("fine", "medium")]
        single, triple = (
            self._head(*inputs, is_multimask, finer) for is_multimask in (False, True)
        )
        logits, predicted = (torch.cat([single[n][0], triple[n][0]], dim=1) for n in (0, 1))
        return logits, predicted


class HqImageEncoder(_TransformersEncoder):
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


class HqDecoder(_TransformersDecoder):
    """HQ-SAM's decoder. Each output is SAM's, plus the correction from an extra token.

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
        mlps = [*head.output_hypernetworks_mlps[:4], head.hq_mask_mlp]
        filters = torch.stack([mlp(tokens[:, 1 + n]) for n, mlp in enumerate(mlps)], dim=1)
        logits = filters[:, :4] @ plain.flatten(2)
        correction = filters[:, 4:] @ (refined + self._on_device(maps["fine"])).flatten(2)
        masks = (logits + correction).unflatten(2, plain.shape[2:])
        return masks, head.iou_prediction_head(tokens[:, 0])
