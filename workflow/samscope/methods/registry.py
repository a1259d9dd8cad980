"""The registry of prompting methods. A new one is one entry here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from samscope.core.lazy import Lazy

FEEDBACK, CLICKS = "feedback", "clicks"
BOX_PROMPTS = ("box", "box_points")
SIMULATED_CLICKS = "simulated clicks"


@dataclass(frozen=True)
class Method:
    """A way to prompt a model for an object.

    `run(target, options)` yields prompts, or rows that it has had scored. A control never asks the
    model, and yields `target.answer(mask)`.
    """

    name: str
    run: Callable[..., Iterable[Any]]
    places_points: bool = True
    is_interactive: bool = False
    needs_saliency: bool = False
    stand_in: str = ""


@dataclass(frozen=True)
class Strategy(Method):
    """A method that places inclusion points and exclusion points, each kind by one rule.

    `sample(image, region, n, rng)` is that rule, unless it needs the model.
    """

    sample: Callable[..., Any] | None = None


def strategy(name: str, sample: Callable[..., Any]) -> Strategy:
    """Make a strategy from a function `sample(image, region, n, rng)` that returns points."""
    run = Lazy("samscope.methods.prompts:place_points", name=name, sample=sample)
    return Strategy(name, run, sample=sample)


# The strategies are in the order of the Prompting paper's columns.
_METHODS = [
    Method("box", Lazy("samscope.methods.prompts:box_alone"), places_points=False),
    Method("box_points", Lazy("samscope.methods.prompts:box_and_points")),
    Method(
        FEEDBACK,
        Lazy("samscope.methods.simulated_clicks:click_on_errors"),
        is_interactive=True,
        stand_in=SIMULATED_CLICKS,
    ),
    Method(
        CLICKS,
        Lazy("samscope.methods.simulated_clicks:click_on_errors", refines=True),
        is_interactive=True,
        stand_in=SIMULATED_CLICKS,
    ),
    strategy("random", Lazy("samscope.methods.point_strategies:random_points")),
    Strategy(
        "saliency", Lazy("samscope.methods.prompts:place_salient_points"), needs_saliency=True
    ),
    strategy("kmedoids", Lazy("samscope.methods.point_strategies:kmedoids")),
    strategy("entropy", Lazy("samscope.methods.point_strategies:entropy")),
    strategy("max_distance", Lazy("samscope.methods.point_strategies:max_distance")),
    strategy("shi_tomasi", Lazy("samscope.methods.point_strategies:shi_tomasi")),
]

METHODS = {method.name: method for method in _METHODS}
STRATEGIES = {name: method for name, method in METHODS.items() if isinstance(method, Strategy)}
# The strategies that start from a seed point, which the first two quirks affect.
SEEDED = ("saliency", "entropy", "max_distance")
