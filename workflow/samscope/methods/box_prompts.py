"""The Limits paper's prompt: a tight box, with random points inside it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samscope.core.masks import Mask, bounding_box, box_slices
from samscope.core.prompts import Prompt, draw_points
from samscope.core.seeds import derive_rng
from samscope.methods.evaluation import Options, Target


def box_alone(target: Target, options: Options) -> Iterator[Prompt]:
    """Yield the object's tight box."""
    yield Prompt(np.empty((0, 2), int), box=np.array(bounding_box(target.ground_truth)))


def box_and_points(target: Target, options: Options) -> Iterator[Prompt]:
    """Yield the Limits paper's prompt: the tight box, with random points inside it."""
    record, counts = target.scene.record, options.counts
    # Variants of an object share their points, so that only the variant differs.
    image = record.group if record.variant else record.image
    rng = derive_rng(options.seed, record.dataset, image, target.name, "box points")
    yield box_with_points(
        target.ground_truth, target.scene.void, counts.inclusion, counts.exclusion, rng
    )


def box_with_points(
    mask: Mask, void: Mask | None, positive: int, negative: int, rng: np.random.Generator
) -> Prompt:
    """Draw points on and off a mask inside its box, which grows if it has too little background."""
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
    """Draw distinct (x, y) points from part of a region, or all of its pixels if it has too few."""
    return draw_points(region[within], count, rng) + np.array([within[1].start, within[0].start])
