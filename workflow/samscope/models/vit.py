"""A faster forward pass over the weights of segment-anything's image encoder."""

from collections.abc import Callable

import torch
from segment_anything.modeling import ImageEncoderViT
from segment_anything.modeling.image_encoder import Attention, Block, get_rel_pos
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.messages import warn
from samscope.models.attention import attend
from samscope.models.onednn import PackedLinear, can_pack

_CPU_MLP_ROWS = 1024


class FastViT:
    """It rebuilds the blocks of `vit` in place, so the caller can't use `vit` afterwards."""

    def __init__(self, vit: ImageEncoderViT, dtype: torch.dtype) -> None:
        self._vit, self._dtype = vit, dtype
        self._compiled: dict[int, Callable[[Block, Tensor], Tensor]] = {}
        for block in vit.blocks.to(dtype):
            attention, side = block.attn, block.window_size or vit.pos_embed.shape[1]
            attention.row_offsets = get_rel_pos(side, side, attention.rel_pos_h)
            attention.column_offsets = get_rel_pos(side, side, attention.rel_pos_w)
            if can_pack(attention.qkv.weight):
                _pack(block)

    def compile(self, batch_size: int) -> None:
        """Compile one block, whose code all blocks share. Smaller batches run uncompiled."""
        self._compiled[batch_size] = torch.compile(_run_block, dynamic=False, fullgraph=True)

    def __call__(self, pixels: Tensor) -> Tensor:
        """From normalised (B, 3, 1024, 1024) images to (B, channels, 64, 64) features."""
        tokens = (self._vit.patch_embed(pixels) + self._vit.pos_embed).to(self._dtype).contiguous()
        for block in self._vit.blocks:
            tokens = self._run(block, tokens)
        return self._vit.neck(tokens.float().permute(0, 3, 1, 2))

    def _run(self, block: Block, tokens: Tensor) -> Tensor:
        if compiled := self._compiled.get(len(tokens)):
            try:
                return compiled(block, tokens)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Triton and the C compiler each fail in their own ways.
                cause = str(error).strip().partition("\n")[0]
                warn(f"The encoder runs uncompiled, since compiling it failed: {cause}")
                self._compiled.clear()
        return _run_block(block, tokens)


def _pack(block: Block) -> None:
    for parent, name in (
        (block.attn, "qkv"),
        (block.attn, "proj"),
        (block.mlp, "lin1"),
        (block.mlp, "lin2"),
    ):
        layer = getattr(parent, name)
        setattr(parent, name, PackedLinear(layer.weight, layer.bias, gelu=name == "lin1"))
    block.mlp.act = nn.Identity()


def _run_block(block: Block, tokens: Tensor) -> Tensor:
    """(B, side, side, channels) in and out. On a CPU it works in bands, which stay in cache."""
    if tokens.is_cuda:
        tokens = tokens + _attend(block, tokens)
        return tokens + block.mlp(block.norm2(tokens))
    for band in tokens.split(block.window_size or tokens.shape[1], dim=1):
        band += _attend(block, band)
    for band in tokens.flatten(0, 2).split(_CPU_MLP_ROWS):
        band += block.mlp(block.norm2(band))
    return tokens


def _attend(block: Block, tokens: Tensor) -> Tensor:
    attention = block.attn
    projected = attention.qkv(block.norm1(tokens))
    if not block.window_size:
        return attention.proj(_attend_grid(attention, projected))
    windows = _split_windows(projected, block.window_size, padding=attention.qkv.bias)
    return attention.proj(_join_windows(_attend_grid(attention, windows), *tokens.shape[1:3]))


def _attend_grid(attention: Attention, projected: Tensor) -> Tensor:
    """From (B, side, side, 3 * channels) to (B, side, side, channels)."""
    batch, side = projected.shape[:2]
    by_head = projected.view(batch, side * side, 3, attention.num_heads, -1)
    query, key, value = by_head.permute(2, 0, 3, 1, 4)
    grid = query.unflatten(2, (side, side))
    by_row = torch.einsum("bnyxc,ykc->bnyxk", grid, attention.row_offsets)
    by_column = torch.einsum("bnyxc,xkc->bnyxk", grid, attention.column_offsets)
    attended = attend(
        query * attention.scale, key, value, by_row.flatten(2, 3), by_column.flatten(2, 3)
    )
    return attended.transpose(1, 2).reshape(batch, side, side, -1)


def _split_windows(grid: Tensor, window: int, padding: Tensor) -> Tensor:
    """SAM pads with zeros and then projects. A zero projects to the bias, so we pad with that."""
    batch, height, width, channels = grid.shape
    padded = functional.pad(grid, (0, 0, 0, -width % window, 0, -height % window))
    padded[:, height:] = padding
    padded[:, :, width:] = padding
    windows = padded.view(batch, -1, window, padded.shape[2] // window, window, channels)
    return windows.transpose(2, 3).reshape(-1, window, window, channels).contiguous()


def _join_windows(windows: Tensor, height: int, width: int) -> Tensor:
    _, window, _, channels = windows.shape
    down, across = -(-height // window), -(-width // window)
    grid = windows.view(-1, down, across, window, window, channels).transpose(2, 3)
    padded = grid.reshape(-1, down * window, across * window, channels)
    # Given a mere slice, a linear layer copies its weights for every row of the grid.
    return padded[:, :height, :width].contiguous()
