"""The benchmark's prompt sources, and the quirks of its authors' code."""

from dataclasses import dataclass

# In the order of the paper's columns.
STRATEGIES = ("random", "saliency", "kmedoids", "entropy", "max_distance", "shi_tomasi")
# Those that start from a seed point, and that the first two quirks affect.
SEEDED = ("saliency", "entropy", "max_distance")
HUMAN = "human"
FEEDBACK = "feedback"


@dataclass(frozen=True)
class Quirks:
    swapped_axes: bool = False
    extra_point: bool = False
    seismic_twice: bool = False
