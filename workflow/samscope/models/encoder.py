"""A faster forward pass over the weights of segment-anything's image encoder."""

import numpy as np
import torch
from PIL import Image
from segment_anything.modeling import Sam
from segment_anything.modeling.image_encoder import Attention, Block, get_rel_pos
from torch import Tensor
from torch.nn import functional

from samscope.masks import RGB, fit_longest_side
from samscope.models.attention import attend

# Part of every stored feature's key. Raise it whenever a change here alters the output.
ENCODER_VERSION = 1
_CPU_MLP_ROWS = 1024


class Encoder:
    """Takes over `sam.image_encoder`, which it moves and casts in place."""

    def __init__(self, sam: Sam, device: torch.device, precision: str) -> None:
        self._preprocess = sam.to(device).preprocess
        self._vit = sam.image_encoder
        self._device = device
        self._dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        # The neck's output is small, so fp16 stores it with three more bits than bf16 would.
        self._feature_dtype = torch.float16 if precision == "bf16" else torch.float32
        self._vit.blocks.to(self._dtype)

    @torch.no_grad()
    def __call__(self, image: RGB) -> Tensor:
        """Encode an (H, W, 3) image as (channels, 64, 64) features."""
        height, width = fit_longest_side(image.shape, self._vit.img_size)
        resized = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR)
        pixels = torch.from_numpy(np.array(resized)).to(self._device).permute(2, 0, 1)
        tokens = self._vit.patch_embed(self._preprocess(pixels[None])) + self._vit.pos_embed
        tokens = tokens.to(self._dtype).contiguous()
        for block in self._vit.blocks:
            tokens = _run_block(block, tokens)
        features: Tensor = self._vit.neck(tokens.float().permute(0, 3, 1, 2))
        return features[0].to(self._feature_dtype).contiguous()


def _run_block(block: Block, tokens: Tensor) -> Tensor:
    """(B, side, side, channels) in and out."""
    attention = block.attn
    projected = attention.qkv(block.norm1(tokens))
    if block.window_size:
        windows = _split_windows(projected, block.window_size, padding=attention.qkv.bias)
        attended = _join_windows(_attend_grid(attention, windows), side=tokens.shape[1])
    else:
        attended = _attend_grid(attention, projected)
    tokens = tokens + attention.proj(attended)

    rows = tokens.flatten(0, 2)
    for band in rows.split(len(rows) if rows.is_cuda else _CPU_MLP_ROWS):
        band += block.mlp(block.norm2(band))
    return rows.view_as(tokens)


def _attend_grid(attention: Attention, projected: Tensor) -> Tensor:
    """From (B, side, side, 3 * channels) to (B, side, side, channels)."""
    batch, side = projected.shape[:2]
    by_head = projected.view(batch, side * side, 3, attention.num_heads, -1)
    query, key, value = by_head.permute(2, 0, 3, 1, 4)
    grid = query.unflatten(2, (side, side))
    by_row = torch.einsum("bnyxc,ykc->bnyxk", grid, get_rel_pos(side, side, attention.rel_pos_h))
    by_column = torch.einsum("bnyxc,xkc->bnyxk", grid, get_rel_pos(side, side, attention.rel_pos_w))
    attended = attend(
        query * attention.scale, key, value, by_row.flatten(2, 3), by_column.flatten(2, 3)
    )
    return attended.transpose(1, 2).reshape(batch, side, side, -1)


def _split_windows(grid: Tensor, window: int, padding: Tensor) -> Tensor:
    """SAM pads with zeros and then projects. A zero projects to the bias, so we pad with that."""
    batch, side, _, channels = grid.shape
    extra = -side % window
    padded = functional.pad(grid, (0, 0, 0, extra, 0, extra))
    padded[:, side:] = padding
    padded[:, :, side:] = padding
    count = (side + extra) // window
    windows = padded.view(batch, count, window, count, window, channels).transpose(2, 3)
    return windows.reshape(-1, window, window, channels)


def _join_windows(windows: Tensor, side: int) -> Tensor:
    _, window, _, channels = windows.shape
    count = -(-side // window)
    grid = windows.view(-1, count, count, window, window, channels).transpose(2, 3)
    return grid.reshape(-1, count * window, count * window, channels)[:, :side, :side]
