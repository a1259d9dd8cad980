"""Numbers as a sentence gives them."""

import math

from samscope.stats.estimates import Estimate


def number(value: float, style: str = "z.2f") -> str:
    return "n/a" if math.isnan(value) else format(value, style).replace("-", "−")


def with_interval(estimate: Estimate, style: str = "z.2f") -> str:
    low, high = number(estimate.ci_low, style), number(estimate.ci_high, style)
    interval = "" if math.isnan(estimate.ci_low) else f" (95% interval {low} to {high})"
    return number(estimate.value, style) + interval
