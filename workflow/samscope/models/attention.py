"""SAM's attention, without ever building its whole relative-position bias.

The bias of query q for key k is `by_row[q, row(k)] + by_column[q, column(k)]`. In every
function, queries (already scaled), keys and values are (B, heads, side * side, width), and
`by_row` and `by_column` are (B, heads, side * side, side).
"""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from samscope.models.onednn import PackedLinear, can_pack, is_mkl_slow

_TILE_ROWS = 1024
_PACKED_BYTES = 2**21


def attend(query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    if query.is_cuda:
        return attend_folded_fused(query, key, value, by_row, by_column)
    is_global, is_bf16 = query.shape[2] > _TILE_ROWS, query.dtype == torch.bfloat16
    if is_global and can_pack(key) and (is_bf16 or is_mkl_slow()):
        return attend_packed(query, key, value, by_row, by_column)
    if is_bf16 and not is_global:
        return attend_folded(query, key, value, by_row, by_column)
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


def attend_folded(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For a CPU's windows in bf16, where folding adds little and the fused kernel is slow."""
    query, key = _fold(query, key, by_row, by_column)
    return (query @ key.mT).softmax(dim=-1) @ value


def attend_biased_tiles(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For the rest on a CPU: one head and a band of queries at a time, so as to stay in cache."""
    result = torch.empty_like(value)
    for head, start in product(range(value.shape[1]), range(0, value.shape[2], _TILE_ROWS)):
        tile = slice(None), slice(head, head + 1), slice(start, start + _TILE_ROWS)
        bias = (by_row[tile][..., None] + by_column[tile][..., None, :]).flatten(-2)
        result[tile] = functional.scaled_dot_product_attention(
            query[tile], key[tile[:2]], value[tile[:2]], bias, scale=1.0
        )
    return result


def attend_packed(
    query: Tensor, key: Tensor, value: Tensor, by_row: Tensor, by_column: Tensor
) -> Tensor:
    """For global blocks, with a head's keys and values as two linear layers.

    In fp32 it beats torch's fused kernel on AMD's processors, and takes twice as long on Intel's.
    """
    result, band = torch.empty_like(value), max(_PACKED_BYTES // (key.shape[2] * key.itemsize), 1)
    for head in product(*map(range, value.shape[:2])):
        match, take = PackedLinear(key[head]), PackedLinear(value[head].T)
        parts = (each[head].split(band) for each in (query, by_row, by_column, result))
        for queries, rows, columns, out in zip(*parts, strict=True):
            bias = (rows[..., None] + columns[:, None]).flatten(1)
            scores = match.plus(queries.contiguous(), bias)
            out.copy_(take(torch.softmax(scores, dim=-1, out=scores)))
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
