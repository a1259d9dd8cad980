"""A faster forward pass over the weights of segment-anything's mask decoder.

The arithmetic is SAM's, in another order. SAM projects all 4,096 image tokens for each attention.
Here the projection is applied to the few prompt tokens instead, which gives the same products.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from segment_anything.modeling import MaskDecoder
from segment_anything.modeling.transformer import Attention
from torch import Tensor, nn
from torch.nn import functional

# Image tokens that go through the last layers together on a CPU, so that they stay in cache.
_CPU_TILE = 512


@dataclass(frozen=True)
class ImageTokens:
    """An image as (1 or B, N, C) tokens. While all prompts share them, projections are `kept`."""

    values: Tensor
    kept: dict[nn.Module, Tensor] | None = None


class FastMaskHead:
    """SAM's mask decoder, for many prompts on one image."""

    def __init__(self, head: MaskDecoder, positions: Tensor) -> None:
        self._head, self._side = head, positions.shape[-1]
        self._positions = positions.flatten(2).mT
        self._placed: dict[nn.Module, Tensor] = {}
        self._learnt = torch.cat([head.iou_token.weight, head.mask_tokens.weight])
        # Each transposed convolution has a stride equal to its kernel, so it is a linear layer.
        self._upscalers = [
            (layer.weight.permute(2, 3, 1, 0).flatten(0, 2).contiguous(), layer.bias.repeat(4))
            for layer in head.output_upscaling[::3]
        ]

    def __call__(self, image: ImageTokens, sparse: Tensor) -> tuple[Tensor, Tensor]:
        """Compute (B, 4, 256, 256) logits and (B, 4) predicted IoUs."""
        transformer = self._head.transformer
        tokens = start = torch.cat([self._learnt.expand(len(sparse), -1, -1), sparse], dim=1)
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = layer.norm1(layer.self_attn(tokens, tokens, tokens))
            else:
                placed = tokens + start
                tokens = layer.norm1(tokens + layer.self_attn(placed, placed, tokens))
            taken = self._token_to_image(layer.cross_attn_token_to_image, tokens + start, image)
            tokens = layer.norm2(tokens + taken)
            tokens = layer.norm3(tokens + layer.mlp(tokens))
            attention = layer.cross_attn_image_to_token
            updated = self._image_to_token(attention, tokens + start, tokens, image)
            image = ImageTokens(layer.norm4(updated))
        final = self._token_to_image(transformer.final_attn_token_to_image, tokens + start, image)
        tokens = transformer.norm_final_attn(tokens + final)
        hypernetworks = enumerate(self._head.output_hypernetworks_mlps, start=1)
        filters = torch.stack([mlp(tokens[:, index]) for index, mlp in hypernetworks], dim=1)
        return self._masks(image.values, filters), self._head.iou_prediction_head(tokens[:, 0])

    def _token_to_image(self, attention: Attention, queries: Tensor, image: ImageTokens) -> Tensor:
        """Compute the attention from the prompt's tokens to the image."""
        heads, project = attention.num_heads, attention.v_proj
        by_head = _split(attention.q_proj(queries), heads)
        weights = self._scores(by_head, attention.k_proj, image).softmax(dim=-1)
        if _is_cheaper_folded(weights, project, image):
            pooled = _product(weights.flatten(1, 2), image.values).unflatten(1, (heads, -1))
            bias = project.bias.view(heads, 1, -1)
            taken = pooled @ project.weight.unflatten(0, (heads, -1)).mT + bias
        else:
            taken = weights @ _projected(project, image, heads)
        return attention.out_proj(taken.transpose(1, 2).flatten(2))

    def _image_to_token(
        self, attention: Attention, keys: Tensor, tokens: Tensor, image: ImageTokens
    ) -> Tensor:
        """Compute the attention from the image to the prompt's tokens, and add it to the image."""
        heads, project = attention.num_heads, attention.out_proj
        by_head = _split(attention.k_proj(keys), heads)
        weights = self._scores(by_head, attention.q_proj, image).softmax(dim=2)
        values = _split(attention.v_proj(tokens), heads)
        if heads * tokens.shape[1] > project.in_features:
            taken = (weights.mT @ values).transpose(1, 2).flatten(2)
            return _linear(taken, project.weight, project.bias).add_(image.values)
        # Each head's weights sum to 1, so each can carry its share of the bias.
        outputs = values @ project.weight.T.unflatten(0, (heads, -1)) + project.bias / heads
        return _product(weights.flatten(1, 2).mT, outputs.flatten(1, 2)).add_(image.values)

    def _scores(self, tokens: Tensor, project: nn.Linear, image: ImageTokens) -> Tensor:
        """Compute the (B, heads, T, N) scores between the prompt's tokens and the image's."""
        heads, tokens = tokens.shape[1], tokens / math.sqrt(tokens.shape[-1])
        if project not in self._placed:
            self._placed[project] = _split(
                functional.linear(self._positions, project.weight), heads
            ).contiguous()
        if not _is_cheaper_folded(tokens, project, image):
            return tokens @ _projected(project, image, heads, self._placed[project]).mT
        folded = (tokens @ project.weight.unflatten(0, (heads, -1))).flatten(1, 2)
        scores = _product(folded, image.values.mT).unflatten(1, (heads, -1))
        scores += tokens @ self._placed[project].mT
        return scores.add_(tokens @ project.bias.view(heads, -1, 1))

    def _masks(self, image: Tensor, filters: Tensor) -> Tensor:
        first, second = self._upscalers
        norm, batch = self._head.output_upscaling[1], len(image)
        shape, parts = norm.weight.shape, []
        tile_size = image.shape[1] if image.is_cuda else max(_CPU_TILE // batch, 1)
        for tile in image.split(tile_size, dim=1):
            coarse = _linear(tile.flatten(0, 1), *first).view(-1, *shape)
            coarse = functional.layer_norm(coarse, shape, norm.weight, norm.bias, norm.eps)
            fine = functional.gelu(_linear(functional.gelu(coarse), *second))
            parts.append(filters @ fine.view(batch, -1, filters.shape[-1]).mT)
        # Each token has become 2 x 2 blocks of 2 x 2 pixels.
        blocks = torch.cat(parts, dim=2).view(batch, -1, self._side, self._side, 2, 2, 2, 2)
        return blocks.permute(0, 1, 2, 4, 6, 3, 5, 7).reshape(
            batch, -1, 4 * self._side, 4 * self._side
        )


def _is_cheaper_folded(by_head: Tensor, project: nn.Linear, image: ImageTokens) -> bool:
    return image.kept is None and by_head.shape[1] * by_head.shape[2] <= project.out_features


def _projected(
    project: nn.Linear, image: ImageTokens, heads: int, placed: Tensor | None = None
) -> Tensor:
    kept = {} if image.kept is None else image.kept
    if project not in kept:
        by_head = _split(_linear(image.values, project.weight, project.bias), heads)
        kept[project] = by_head.contiguous() if placed is None else placed + by_head
    return kept[project]


def _split(tokens: Tensor, heads: int) -> Tensor:
    """Reshape (B, T, heads * width) to (B, heads, T, width)."""
    return tokens.unflatten(-1, (heads, -1)).transpose(1, 2)


def _linear(values: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute torch's `linear` on whichever kernel is the faster here."""
    if _suits_onednn(weight):
        return torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return functional.linear(values, weight, bias)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply (B, rows, k) by (1 or B, k, columns) on whichever kernel is the faster here."""
    if not _suits_onednn(right):
        return left @ right
    if len(right) == 1:
        return _linear(left, right[0].T)
    return torch.stack([_linear(*pair) for pair in zip(left, right.mT, strict=True)])


def _suits_onednn(weight: Tensor) -> bool:
    # oneDNN's operator gives no gradient.
    return weight.is_cpu and not torch.is_grad_enabled() and _is_onednn_faster()


@cache
def _is_onednn_faster() -> bool:
    """Check for an AMD processor, on which torch's usual MKL makes decoding a quarter slower.

    The oneDNN operator is private to torch, so another version may lack it.
    """
    has_operator = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    features = torch.cpu.get_capabilities()
    # Only AMD's processors have SSE4a.
    return has_operator and bool(features.get("sse4a") and features.get("avx2"))
