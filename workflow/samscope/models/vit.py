"""A faster forward pass over the weights of segment-anything's image encoder.

Attention's relative-position bias, for query q and key k, is
`by_row[q, row(k)] + by_column[q, column(k)]`. Queries (already scaled), keys and values are
(B, heads, side * side, width), and `by_row` and `by_column` are (B, heads, side * side, side).
"""

from collections.abc import Callable

import torch
from segment_anything.modeling import Sam
from segment_anything.modeling.image_encoder import Block, get_rel_pos
from torch import Tensor, nn
from torch.nn import functional

from samscope.core.messages import warn
from samscope.models.encoder import ImageEncoder, Maps


class FastViT(ImageEncoder):
    """SAM's image encoder. It casts the blocks of `sam` in place, which then can't encode."""

    def __init__(self, sam: Sam, precision: str) -> None:
        super().__init__()
        vit = sam.image_encoder
        self.patch_embed, self.pos_embed, self.neck = vit.patch_embed, vit.pos_embed, vit.neck
        self._dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        # By batch size. All blocks share it, and so their compiled code.
        self._compiled: dict[int, Callable[[_FastBlock, Tensor], Tensor]] = {}
        blocks = [_FastBlock(block, vit.pos_embed.shape[1], self._compiled) for block in vit.blocks]
        self.blocks = nn.ModuleList(blocks).to(self._dtype)

    def compile_blocks(self, batch_size: int) -> None:
        self._compiled[batch_size] = torch.compile(_FastBlock.run, dynamic=False, fullgraph=True)

    def forward(self, pixels: Tensor) -> Maps:
        tokens = (self.patch_embed(pixels) + self.pos_embed).to(self._dtype).contiguous()
        for block in self.blocks:
            tokens = block(tokens)
        return {"embedding": self.neck(tokens.float().permute(0, 3, 1, 2))}


class _FastBlock(nn.Module):
    """A transformer block, with (B, side, side, channels) tokens in and out."""

    def __init__(
        self, block: Block, grid_side: int, compiled: dict[int, Callable[..., Tensor]]
    ) -> None:
        super().__init__()
        self.norm1, self.norm2, self.mlp = block.norm1, block.norm2, block.mlp
        self.qkv, self.proj = block.attn.qkv, block.attn.proj
        self._heads, self._scale = block.attn.num_heads, block.attn.scale
        self._window, self._compiled = block.window_size, compiled
        side = block.window_size or grid_side
        self.row_offsets = nn.Buffer(get_rel_pos(side, side, block.attn.rel_pos_h.detach()))
        self.column_offsets = nn.Buffer(get_rel_pos(side, side, block.attn.rel_pos_w.detach()))

    def forward(self, tokens: Tensor) -> Tensor:
        if compiled := self._compiled.get(len(tokens)):
            try:
                return compiled(self, tokens)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # Triton and the C compiler each fail in their own ways.
                cause = str(error).strip().partition("\n")[0]
                warn(f"The encoder runs uncompiled, since compiling it failed: {cause}")
                self._compiled.clear()
        return self.run(tokens)

    def run(self, grid: Tensor) -> Tensor:
        batch, side, _, channels = map(int, grid.shape)
        # OpenVINO reorders 4-D tokens as if they were images, and fuses fewer operators.
        tokens = grid.view(batch, side * side, channels)
        projected = self.qkv(self.norm1(tokens)).view(batch, side, side, 3 * channels)
        if self._window:
            windows = _split_windows(projected, self._window, padding=self.qkv.bias)
            attended = _join_windows(self._attend(windows), side)
        else:
            attended = self._attend(projected)
        tokens = tokens + self.proj(attended.reshape(batch, side * side, channels))
        return (tokens + self.mlp(self.norm2(tokens))).view(batch, side, side, channels)

    def _attend(self, projected: Tensor) -> Tensor:
        """Attend within (B, side, side, 3 * channels) queries, keys and values."""
        batch, side = map(int, projected.shape[:2])
        by_head = projected.view(batch, side * side, 3, self._heads, -1)
        query, key, value = by_head.permute(2, 0, 3, 1, 4).unbind()
        grid = query.unflatten(2, (side, side))
        by_row = torch.einsum("bnyxc,ykc->bnyxk", grid, self.row_offsets).flatten(2, 3)
        by_column = torch.einsum("bnyxc,xkc->bnyxk", grid, self.column_offsets).flatten(2, 3)
        inputs = query * self._scale, key, value, by_row, by_column
        if not torch.jit.is_tracing():
            attended = attend_folded(*inputs)
        elif self._window:
            attended = attend_biased(*inputs)
        else:  # OpenVINO holds a global attention's scores whole, which is 64 MB for each head.
            heads = zip(*(each.split(1, dim=1) for each in inputs), strict=True)
            attended = torch.cat([attend_biased(*head) for head in heads], dim=1)
        return attended.transpose(1, 2).reshape(batch, side, side, -1)


def attend_biased(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """Compute attention as SAM writes it, a pattern that OpenVINO has fused kernels for."""
    batch, heads, count, side = map(int, by_row.shape)
    query, key, value = (each.flatten(0, 1) for each in (query, key, value))
    scores = (query @ key.transpose(1, 2)).view(-1, side, side, side, side)
    scores = scores + by_row.reshape(-1, side, side, side, 1)
    scores = scores + by_column.reshape(-1, side, side, 1, side)
    weights = scores.view(-1, count, count).softmax(dim=-1)
    return (weights @ value).view(batch, heads, count, -1)


def attend_folded(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """Compute attention with no bias tensor, which suits a GPU's fused kernels.

    Queries and keys are widened, so that their dot product includes the bias.
    """
    side = by_row.shape[-1]
    one_hot = torch.eye(side, dtype=key.dtype, device=key.device)
    position = torch.cat([one_hot.repeat_interleave(side, dim=0), one_hot.repeat(side, 1)], dim=1)
    query = torch.cat([query, by_row, by_column], dim=-1)
    key = torch.cat([key, position.expand(*key.shape[:2], -1, -1)], dim=-1)
    padding = (0, -query.shape[-1] % 8)  # Those kernels want a width that is a multiple of 8.
    return functional.scaled_dot_product_attention(
        functional.pad(query, padding), functional.pad(key, padding), value, scale=1.0
    )


def _split_windows(grid: Tensor, window: int, padding: Tensor) -> Tensor:
    """Cut projected tokens into windows, padded with the bias, to which SAM's zeros project."""
    batch, side, _, channels = map(int, grid.shape)
    extra = -side % window
    padded = torch.cat([grid, padding.expand(batch, side, extra, channels)], dim=2)
    padded = torch.cat([padded, padding.expand(batch, extra, side + extra, channels)], dim=1)
    across = (side + extra) // window
    windows = padded.view(batch * across, window, across, window, channels)
    return windows.transpose(1, 2).reshape(-1, window, window, channels)


def _join_windows(windows: Tensor, side: int) -> Tensor:
    _, window, _, channels = map(int, windows.shape)
    across = -(-side // window)
    grid = windows.view(-1, across, window, window, channels).transpose(1, 2)
    padded = grid.reshape(-1, across * window, across * window, channels)
    return padded[:, :side, :side]
