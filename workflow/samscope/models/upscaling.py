"""From 256 px logits to masks of the image's size, with SAM's two bilinear steps."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from samscope.core.masks import Shape
from samscope.models.encoder import INPUT_SIDE, LOGIT_SIDE, fitted_shape

# A tile spans about this many logits each way.
_TILE_SPAN = 4
_PIXELS_AT_ONCE = 2**18


def to_masks(logits: Tensor, shape: Shape, stretches: bool) -> Tensor:
    """Turn (B, n, 256, 256) logits into (B, n, H, W) boolean masks."""
    upscale = upscale_whole if logits.is_cuda else upscale_edges
    return upscale(logits, shape, fitted_shape(shape, stretches), stretches)


def upscale_whole(logits: Tensor, shape: Shape, fitted: Shape, stretches: bool) -> Tensor:
    """Interpolate every pixel, as SAM does."""
    if not stretches:
        square = functional.interpolate(logits, INPUT_SIDE, mode="bilinear")
        logits = square[..., : fitted[0], : fitted[1]]
    # One output at a time: at native size, a large photo's logits take hundreds of MB.
    masks = [
        functional.interpolate(each, shape, mode="bilinear") > 0 for each in logits.split(1, dim=1)
    ]
    return torch.cat(masks, dim=1)


def upscale_edges(logits: Tensor, shape: Shape, fitted: Shape, stretches: bool) -> Tensor:
    """Make the same masks on a CPU, interpolating only the tiles whose logits differ in sign."""
    down, across = (_axis(*sizes, stretches) for sizes in zip(shape, fitted, strict=True))
    planes = logits.flatten(0, 1).contiguous()
    bands = planes[:, down.sources]
    lowest = bands.amin(dim=2)[..., across.sources].amin(dim=3)
    highest = bands.amax(dim=2)[..., across.sources].amax(dim=3)
    masks = np.zeros((len(planes), *shape), bool)
    size = down.weights.shape[1], across.weights.shape[1]
    tiles = sliding_window_view(masks, size, axis=(1, 2), writeable=True)

    plane, row, column = torch.nonzero(lowest > 0).T.numpy()
    tiles[plane, down.starts[row], across.starts[column]] = True
    on_edges = torch.nonzero((lowest <= 0) & (highest > 0))
    for part in on_edges.split(max(_PIXELS_AT_ONCE // math.prod(size), 1)):
        plane, row, column = part.T
        windows = planes[
            plane[:, None, None], down.sources[row, :, None], across.sources[column, None]
        ]
        values = down.weights[row] @ windows @ across.weights[column].mT
        tiles[plane.numpy(), down.starts[row.numpy()], across.starts[column.numpy()]] = (
            values.numpy() > 0
        )
    return torch.from_numpy(masks).unflatten(0, logits.shape[:2])


class _Axis(NamedTuple):
    """Each tile's first pixel, the k logits that reach it, and their (pixels, k) weights."""

    starts: NDArray[Any]
    sources: Tensor
    weights: Tensor


@lru_cache(maxsize=8)
def _axis(length: int, fitted: int, stretches: bool) -> _Axis:
    # Interpolation is linear, so what it makes of each logit alone gives its weights.
    weights = torch.eye(LOGIT_SIDE)[None]
    if not stretches:
        weights = functional.interpolate(weights, INPUT_SIDE, mode="linear")[..., :fitted]
    weights = functional.interpolate(weights, length, mode="linear")[0].T
    size = min(max(_TILE_SPAN * length * INPUT_SIDE // (fitted * LOGIT_SIDE), 4), length)
    # The last tile overlaps the one before, so that all have one size.
    starts = np.minimum(np.arange(0, length, size), length - size)
    by_tile = weights[torch.from_numpy(starts[:, None] + np.arange(size))]
    reaches = by_tile.any(dim=1).int()
    first, last = reaches.argmax(dim=1), LOGIT_SIDE - reaches.flip(1).argmax(dim=1)
    span = int((last - first).max())
    sources = first.clamp(max=LOGIT_SIDE - span)[:, None] + torch.arange(span)
    return _Axis(starts, sources, by_tile.gather(2, sources[:, None].expand(-1, size, -1)))
