"""The Limits paper's prompt: a tight box, with random points inside it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samscope.masks import Mask, bounding_box, box_slices
from samscope.prompts.prompt import Prompt


def box_with_points(
    mask: Mask, void: Mask | None, positive: int, negative: int, rng: np.random.Generator
) -> Prompt:
    """Where the box holds too little background, negative points come from a grown box."""
    box = bounding_box(mask)
    background = ~mask if void is None else ~(mask | void)
    margin = 0
    while background[box_slices(box, margin)].sum() < negative and margin < max(mask.shape):
        margin = max(2 * margin, 8)
    return Prompt.of(
        _draw_points(mask, box_slices(box), positive, rng),
        _draw_points(background, box_slices(box, margin), negative, rng),
        box,
    )


def _draw_points(
    region: Mask, within: tuple[slice, slice], count: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Distinct (x, y) points. A region with fewer pixels than `count` gives all it has."""
    crop = region[within]
    pixels = np.flatnonzero(crop)
    chosen = rng.choice(pixels, min(count, len(pixels)), replace=False)
    rows, columns = np.unravel_index(chosen, crop.shape)
    return np.column_stack([columns + within[1].start, rows + within[0].start])
