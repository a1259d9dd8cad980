"""SAM's attention, without ever building its whole relative-position bias.

The bias of query q for key k is `by_row[q, row(k)] + by_column[q, column(k)]`. In every
function, queries (already scaled), keys and values are (B, heads, side * side, width), and
`by_row` and `by_column` are (B, heads, side * side, side).
"""

from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from samscope.models.onednn import PackedLinear, can_pack, is_mkl_slow

_TILE_ROWS = 1024
_PACKED_ROWS = 256


def attend(query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    if query.is_cuda:
        return attend_folded_fused(query, key, value, by_row, by_column)
    is_global = query.shape[2] > _TILE_ROWS
    if query.dtype == torch.float32 and is_global and can_pack(key) and is_mkl_slow():
        return attend_packed(query, key, value, by_row, by_column)
    if query.dtype == torch.bfloat16 and not is_global:
        return attend_folded_tiles(query, key, value, by_row, by_column)
    return attend_biased_tiles(query, key, value, by_row, by_column)


def attend_folded_fused(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For a GPU, whose fused kernels are fastest with no bias at all."""
    query, key = _fold(query, key, by_row, by_column)
    # Those kernels want a width that is a multiple of 8.
    padding = (0, -query.shape[-1] % 8)
    return functional.scaled_dot_product_attention(
        functional.pad(query, padding), functional.pad(key, padding), value, scale=1.0
    )


def attend_folded_tiles(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For a CPU's windows in bf16, where folding adds little and the fused kernel is slow."""
    query, key = _fold(query, key, by_row, by_column)

    def attend_tile(head: slice, rows: slice) -> Tensor:
        return (query[:, head, rows] @ key[:, head].mT).softmax(dim=-1) @ value[:, head]

    return _by_tiles(attend_tile, value)


def attend_biased_tiles(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For the rest on a CPU, where folding's wider product costs more than a tile of bias."""

    def attend_tile(head: slice, rows: slice) -> Tensor:
        bias = (by_row[:, head, rows, :, None] + by_column[:, head, rows, None, :]).flatten(-2)
        queries, keys, values = query[:, head, rows], key[:, head], value[:, head]
        if query.dtype == torch.float32:  # In bf16, the fused kernel is the slower.
            return functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1.0)
        scores = bias.squeeze(1).baddbmm_(queries.squeeze(1), keys.squeeze(1).mT)
        return scores.softmax(dim=-1).unsqueeze(1) @ values

    return _by_tiles(attend_tile, value)


def attend_packed(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For global blocks in fp32, with a head's keys and values as two linear layers.

    It beats torch's fused kernel on AMD's processors, and takes twice as long on Intel's.
    """
    result, side = torch.empty_like(value), by_row.shape[-1]
    for head in product(*map(range, value.shape[:2])):
        match, take = PackedLinear(key[head]), PackedLinear(value[head].T)
        parts = (each[head].split(_PACKED_ROWS) for each in (query, by_row, by_column, result))
        for queries, rows, columns, out in zip(*parts, strict=True):
            scores = match(queries.contiguous())
            scores.view(-1, side, side).add_(rows[:, :, None]).add_(columns[:, None])
            out.copy_(take(scores.softmax(dim=-1)))
    return result


def _fold(query: Tensor, key: Tensor, by_row: Tensor, by_column: Tensor) -> tuple[Tensor, Tensor]:
    """Widen queries and keys so that their dot product includes the bias."""
    side = by_row.shape[-1]
    one_hot = torch.eye(side, dtype=key.dtype, device=key.device)
    position = torch.cat([one_hot.repeat_interleave(side, dim=0), one_hot.repeat(side, 1)], dim=1)
    return (
        torch.cat([query, by_row, by_column], dim=-1),
        torch.cat([key, position.expand(*key.shape[:2], -1, -1)], dim=-1),
    )


def _by_tiles(attend_tile: Callable[[slice, slice], Tensor], value: Tensor) -> Tensor:
    """Work through one head and a band of queries at a time, so that scores stay in cache."""
    result = torch.empty_like(value)
    for index in range(value.shape[1]):
        for start in range(0, value.shape[2], _TILE_ROWS):
            head, rows = slice(index, index + 1), slice(start, start + _TILE_ROWS)
            result[:, head, rows] = attend_tile(head, rows)
    return result
