"""From a strategy to a prompt, at any counts and with any quirks."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samscope.core.errors import InputError
from samscope.core.masks import Mask, decode_rle
from samscope.core.points import Points, Prompt, draw_points
from samscope.methods.evaluation import Target
from samscope.methods.options import Options
from samscope.methods.registry import SEEDED
from samscope.methods.saliency import SaliencySampler

# The schema allows 50 points of a kind, and a quirk may add one.
_MOST_POINTS = 51


def place_points(
    target: Target, options: Options, name: str, sample: Callable[..., Points]
) -> Iterator[Prompt]:
    quirk = {"swapped": True} if options.quirks.swapped_axes and name in SEEDED else {}

    def place(side: str, n: int) -> Points:
        region = target.truth if side == "inclusion" else target.background
        if not (n := min(n, int(np.count_nonzero(region)))):
            return np.empty((0, 2), int)
        rng = target.rng(options.seed, f"{name} {side}")
        # Copies, since a user's function may write to them.
        points = sample(target.scene.image.copy(), region.copy(), n, rng, **quirk)
        return _checked(np.asarray(points, float), name, n, region.shape)

    yield _prompt(target, options, name, place)


def place_salient_points(target: Target, options: Options) -> Iterator[Prompt]:
    def first_mask(point: Points) -> Mask:
        [row] = target.ask(Prompt(point, np.ones(1, int)), keep="first")
        return decode_rle(row["mask"], target.scene.picture.shape)

    if (key := (target.key, target.scene.picture.digest, "saliency")) not in options.memo:
        rng = target.rng(options.seed, "saliency")
        options.memo[key] = SaliencySampler(
            target.scene.image, target.truth, _MOST_POINTS, rng, first_mask, options.salience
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


def _checked(points: NDArray[Any], name: str, n: int, shape: tuple[int, ...]) -> Points:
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
    """Each side's points are remembered, since the count search changes one count at a time."""
    extra = options.quirks.extra_point and name in SEEDED
    sides = []
    for side, count in asdict(options.counts).items():
        n = count + extra if count else 0
        key = target.key, target.scene.picture.digest, name, side, n, options.quirks
        if key not in options.memo:
            options.memo[key] = place(side, n)
        sides.append(options.memo[key])
    return Prompt.of(*sides)
