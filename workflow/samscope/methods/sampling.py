"""`samscope.sample_points`."""

from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from samscope.core.errors import InputError
from samscope.core.images import as_rgb
from samscope.core.masks import as_mask
from samscope.core.points import Points
from samscope.methods.registry import STRATEGIES
from samscope.methods.saliency import SEED_ATTEMPTS, SaliencySampler
from samscope.models.registry import SALIENCY_NETWORK

if TYPE_CHECKING:
    from samscope.models.interface import Model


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
    if strategy not in STRATEGIES:
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(STRATEGIES)}.")
    if rgb.shape[:2] != allowed.shape:
        raise InputError(f"The image has shape {rgb.shape}, but the region has {allowed.shape}.")
    if not isinstance(n, Integral) or not 0 <= n <= allowed.sum():
        raise InputError(
            f"n is {n!r}, but must be a count up to the region's {allowed.sum()} pixels."
        )
    rng = np.random.default_rng(seed)
    if sample := STRATEGIES[strategy].sample:
        return sample(rgb, allowed, n, rng)

    if model is None:
        raise InputError("The saliency strategy needs `model`, from samscope.load_model.")
    features = model.embed(rgb)
    sampler = SaliencySampler(
        rgb,
        allowed,
        n,
        rng,
        segment=lambda point: model.predict(features, point, [1]).masks[1],
        salience=default_salience(model.device),
    )
    if len(points := sampler.inclusion(n)) < n:
        raise InputError(
            f"The model's masks for {SEED_ATTEMPTS} seeds are too small for {n} points."
        )
    return points


@cache
def default_salience(device: str) -> Any:
    # The other strategies need no torch.
    from samscope.models.hardware import resolve_device
    from samscope.models.salience_network import Salience
    from samscope.models.weights import find_weights

    return Salience(find_weights(*SALIENCY_NETWORK), resolve_device(device))
