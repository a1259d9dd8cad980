"""The Limits paper's prompt: a tight box, with random points inside it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from samscope.masks import Mask, bounding_box, box_slices
from samscope.prompts.prompt import Prompt
from samscope.prompts.strategies import draw_points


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
        _draw_within(mask, box_slices(box), positive, rng),
        _draw_within(background, box_slices(box, margin), negative, rng),
        box,
    )


def _draw_within(
    region: Mask, within: tuple[slice, slice], count: int, rng: np.random.Generator
) -> NDArray[Any]:
    """Distinct (x, y) points. A region with fewer pixels than `count` gives all it has."""
    return draw_points(region[within], count, rng) + np.array([within[1].start, within[0].start])
