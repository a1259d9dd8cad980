"""Building an object's prompt: its box, or the points that a strategy places."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng
from samscope.core.images import as_rgb
from samscope.core.masks import Mask, as_mask, bounding_box, box_slices, decode_rle
from samscope.core.prompts import Points, Prompt, draw_points
from samscope.methods.evaluation import Options, Target
from samscope.methods.point_strategies import SEED_ATTEMPTS, SaliencySampler
from samscope.methods.registry import SEEDED, STRATEGIES
from samscope.models.registry import SALIENCY_NETWORK

if TYPE_CHECKING:
    from samscope.models.predictor import Model

# The schema allows 50 points of a kind, and a quirk may add one.
_MOST_POINTS = 51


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


def place_points(
    target: Target, options: Options, name: str, sample: Callable[..., Points]
) -> Iterator[Prompt]:
    """Yield the prompt that a strategy's `sample` function gives for one object."""
    quirk = {"swapped": True} if options.quirks.swapped_axes and name in SEEDED else {}

    def place(side: str, n: int) -> Points:
        region = target.ground_truth if side == "inclusion" else target.background
        if not (n := min(n, int(np.count_nonzero(region)))):
            return np.empty((0, 2), int)
        rng = target.rng(options.seed, f"{name} {side}")
        # Copies, since a user's function may write to them.
        points = sample(target.scene.image.copy(), region.copy(), n, rng, **quirk)
        return checked_sample(points, name, n, region.shape)

    yield _prompt(target, options, name, place)


def place_salient_points(target: Target, options: Options) -> Iterator[Prompt]:
    """Yield the prompt of the saliency strategy, which needs the model for a first mask."""

    def first_mask(point: Points) -> Mask:
        [row] = target.ask(Prompt(point, np.ones(1, int)), keep="first")
        return decode_rle(row["mask"], target.scene.record.shape)

    if (key := (target.key, target.scene.record.digest, "saliency")) not in options.memo:
        rng = target.rng(options.seed, "saliency")
        options.memo[key] = SaliencySampler(
            target.scene.image, target.ground_truth, _MOST_POINTS, rng, first_mask, options.saliency
        )
    sampler, quirks = options.memo[key], options.quirks

    def place(side: str, n: int) -> Points:
        if side == "inclusion":
            return sampler.inclusion(n, quirks.swapped_axes)
        # The extra exclusion point is a seed too, from the true background.
        seeds = min(int(quirks.extra_point), n)
        seed = draw_points(target.background, seeds, target.rng(options.seed, "seed"))
        return np.vstack([seed, sampler.exclusion(n - seeds, quirks.swapped_axes)])

    yield _prompt(target, options, "saliency", place)


def checked_sample(given: Any, name: str, n: int, shape: tuple[int, ...]) -> Points:
    """Turn what a strategy returned into up to `n` pixels of an image, or say what is wrong."""
    try:
        points = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} gave a {type(given).__name__} that isn't points.") from error
    if points.size and (points.ndim != 2 or points.shape[1] != 2 or len(points) > n):
        raise InputError(
            f"{name} gave points of shape {points.shape}, for up to {n} (x, y) points."
        )
    pixels = np.rint(points).reshape(-1, 2)
    if not ((pixels >= 0) & (pixels < shape[::-1])).all():
        raise InputError(
            f"{name} gave a point outside the {shape[1]}x{shape[0]} image. Points are (x, y)."
        )
    return pixels.astype(int)


def _prompt(
    target: Target, options: Options, name: str, place: Callable[[str, int], Points]
) -> Prompt:
    """Build a prompt. Each side is remembered, since the search changes one count at a time."""
    extra = options.quirks.extra_point and name in SEEDED
    sides = []
    for side, count in asdict(options.counts).items():
        n = count + extra if count else 0
        key = target.key, target.scene.record.digest, name, side, n, options.quirks
        if key not in options.memo:
            options.memo[key] = place(side, n)
        sides.append(options.memo[key])
    return Prompt.of(*sides)


def sample_points(
    strategy: str,
    image: ArrayLike,
    region: ArrayLike,
    n: int,
    *,
    seed: int = 0,
    model: "Model | None" = None,
) -> Points:
    """Choose point prompts for a region by one of the Prompting paper's strategies.

    Parameters
    ----------
    strategy : str
        `random`, `kmedoids`, `shi_tomasi`, `entropy` or `max_distance`, which all stay inside the
        region, or `saliency`. That takes one point from the region, and the rest from what is
        salient around the mask that `model` gives for the point. DINOv2's attention stands in
        for the paper's saliency network.
    image : (H, W), (H, W, 3) or (H, W, 4) array_like of uint8
        A grey, RGB or RGBA image.
    region : (H, W) array_like
        An object's mask for inclusion points, or its background for exclusion points. Any value
        but 0 is in the region. Fractions, as in a probability map, give a warning.
    n : int
        The number of points, up to the region's area in pixels.
    seed : int, default 0
        The seed for the strategy's random choices.
    model : Model, optional
        A model from `load_model`. Only `saliency` needs one.

    Returns
    -------
    (n, 2) ndarray of int
        Distinct points as (x, y).

    References
    ----------
    .. [1] Quesada, Fowler, Alotaibi, Prabhushankar and AlRegib, "Benchmarking Human and Automated
       Prompting in the Segment Anything Model", 2024. arXiv:2410.22048.

    Examples
    --------
    One medoid is the middle of the region.

    >>> import numpy as np, samscope
    >>> image, region = np.zeros((40, 60, 3), np.uint8), np.zeros((40, 60), bool)
    >>> region[10:21, 30:51] = True
    >>> samscope.sample_points("kmedoids", image, region, 1).tolist()
    [[40, 15]]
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
        saliency=default_saliency(model.device),
    )
    if len(points := sampler.inclusion(n)) < n:
        raise InputError(
            f"The model's masks for {SEED_ATTEMPTS} seeds are too small for {n} points."
        )
    return points


@cache
def default_saliency(device: str) -> Any:
    """Load the stand-in saliency network, once for each device."""
    # The other strategies need no torch.
    from samscope.models.devices import resolve_device
    from samscope.models.saliency import SaliencyNetwork
    from samscope.models.weights import find_weights

    return SaliencyNetwork(find_weights(*SALIENCY_NETWORK), resolve_device(device))
