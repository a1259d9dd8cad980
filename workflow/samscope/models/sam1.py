"""The first SAM's loader and decoder, on segment-anything's modules. vit.py has its encoder."""

import re
from functools import partial

import torch
from segment_anything.modeling import (
    ImageEncoderViT,
    MaskDecoder,
    PromptEncoder,
    Sam,
    TwoWayTransformer,
)
from torch import Tensor

from samscope.core.errors import InputError
from samscope.models.decoder import Decoder
from samscope.models.encoder import INPUT_SIDE, Maps
from samscope.models.mask_decoder import FastMaskHead, ImageTokens
from samscope.models.weights import Checkpoint

_GRID_SIDE = 64

# From transformers' names to segment-anything's, applied in order.
_RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r"(prediction_head|mlps\.\d)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (
        r".*(shared_image_embedding|shared_embedding)\.positional_embedding",
        "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix",
    ),
)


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
        """Decode, and keep the image's tokens, since its next prompt starts from them too."""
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


def load_sam(weights: Checkpoint) -> Sam:
    """Load a frozen SAM. Its sizes are read from the weights, so every size loads alike."""
    state = weights.load()
    if "vision_encoder.pos_embed" in state:
        state = {rename_from_transformers(key): tensor for key, tensor in state.items()}
    try:
        sam = _build_to_fit(state)
        sam.load_state_dict({key: tensor.float() for key, tensor in state.items()}, assign=True)
    except (KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{weights.source} doesn't hold the weights of a SAM: {cause}. "
            "SAM 2.1 and HQ-SAM must be in a folder that transformers saved."
        ) from error
    return sam.eval().requires_grad_(False)


def rename_from_transformers(key: str) -> str:
    """Return segment-anything's name for a tensor that transformers calls `key`."""
    for pattern, replacement in _RENAMES:
        key = re.sub(pattern, replacement, key)
    return key


def _build_to_fit(state: dict[str, torch.Tensor]) -> Sam:
    width = state["image_encoder.pos_embed"].shape[-1]
    depth = sum(key.endswith("attn.rel_pos_h") for key in state)
    offsets = [state[f"image_encoder.blocks.{index}.attn.rel_pos_h"] for index in range(depth)]
    channels = len(state["image_encoder.neck.0.weight"])
    # On the meta device, no time is spent on initial values that the weights then replace.
    with torch.device("meta"):
        image_encoder = ImageEncoderViT(
            embed_dim=width,
            depth=depth,
            num_heads=width // offsets[0].shape[1],
            out_chans=channels,
            norm_layer=partial(torch.nn.LayerNorm, eps=1e-6),
            use_rel_pos=True,
            window_size=14,
            global_attn_indexes=[
                index for index, table in enumerate(offsets) if len(table) == 2 * _GRID_SIDE - 1
            ],
        )
    prompt_encoder = PromptEncoder(
        channels, (_GRID_SIDE, _GRID_SIDE), (INPUT_SIDE, INPUT_SIDE), mask_in_chans=16
    )
    mlp_width = len(state["mask_decoder.transformer.layers.0.mlp.lin1.weight"])
    mask_decoder = MaskDecoder(
        transformer_dim=channels,
        transformer=TwoWayTransformer(2, channels, num_heads=8, mlp_dim=mlp_width),
    )
    return Sam(image_encoder, prompt_encoder, mask_decoder)
