"""`samscope.sample_points`."""

from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from samscope.errors import InputError
from samscope.masks import as_mask, as_rgb
from samscope.prompts.saliency import SEED_ATTEMPTS, SaliencySampler
from samscope.prompts.strategies import MASK_STRATEGIES, Points

if TYPE_CHECKING:
    from samscope.models.model import Model


def sample_points(
    strategy: str,
    image: ArrayLike,
    region: ArrayLike,
    n: int,
    *,
    seed: int = 0,
    model: "Model | None" = None,
) -> Points:
    """Choose `n` distinct (x, y) points for a region: an object's mask, or its background.

    `random`, `kmedoids`, `shi_tomasi`, `entropy` and `max_distance` stay inside the region.
    `saliency` takes one point from it, and the rest from what is salient around the mask that
    `model` gives for that point. DINOv2's attention stands in for the paper's saliency network.
    """
    rgb, allowed = as_rgb(image), as_mask(region)
    if strategy not in (names := [*MASK_STRATEGIES, "saliency"]):
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(names)}.")
    if rgb.shape[:2] != allowed.shape:
        raise InputError(f"The image has shape {rgb.shape}, but the region has {allowed.shape}.")
    if not isinstance(n, Integral) or not 0 <= n <= allowed.sum():
        raise InputError(
            f"n is {n!r}, but must be a count up to the region's {allowed.sum()} pixels."
        )
    rng = np.random.default_rng(seed)
    if strategy in MASK_STRATEGIES:
        return MASK_STRATEGIES[strategy](rgb, allowed, n, rng)

    if model is None:
        raise InputError("The saliency strategy needs `model`, from samscope.load_model.")
    features = model.embed(rgb)
    sampler = SaliencySampler(
        rgb,
        allowed,
        n,
        rng,
        segment=lambda point: model.predict(features, point, [1]).masks[1],
        salience=_default_salience(model.device),
    )
    if len(points := sampler.inclusion(n)) < n:
        raise InputError(
            f"The model's masks for {SEED_ATTEMPTS} seeds are too small for {n} points."
        )
    return points


@cache
def _default_salience(device: str) -> Any:
    # The other strategies need no torch.
    from samscope.models.hardware import resolve_device
    from samscope.models.salience import Salience
    from samscope.models.weights import find_weights

    return Salience(find_weights("dinov2", "facebook/dinov2-small"), resolve_device(device))
