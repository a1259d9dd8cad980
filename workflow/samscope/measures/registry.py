"""The measures of an object. A new one is one entry here."""

from collections.abc import Mapping
from dataclasses import dataclass

from samscope.core.lazy import Lazy
from samscope.measures.settings import CPR, DOGD, SEPARABILITY


@dataclass(frozen=True)
class Measure:
    """`compute(specimen)` gives one object's columns of the `objects` table.

    `reported` lists those that an audit shows, each under its name there. A measure `of_texture`
    is costly, so its results are stored: raise its `version` when a change alters them.
    """

    compute: Lazy
    reported: Mapping[str, str]
    of_texture: bool = False
    version: int = 1


MEASURES = {
    "tree_likeness": Measure(
        Lazy("samscope.measures.tree_likeness:measure_tree_likeness"),
        reported={"cpr": CPR.column, "dogd": DOGD.column},
    ),
    "separability": Measure(
        Lazy("samscope.measures.separability:measure_separability"),
        reported={"separability": SEPARABILITY.column, "separability_cv": "separability_cv"},
        of_texture=True,
        version=2,
    ),
}
