"""The registry of measures, and the settings at which the Limits paper takes each of them."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from samscope.core.lazy import Lazy

RADII = (1, 3, 5, 7, 9, 11)
WINDOW_PAIRS = tuple((a, b) for a in (63, 127, 255) for b in (3, 7, 15, 31))


# Our own thresholds: an object from this CPR up is tree-like, and a mask under this IoU fails.
TREE_LIKE_CPR = 0.5
FAILURE_IOU = 0.5


@dataclass(frozen=True)
class Setting:
    """A metric with its parameters, whose names are the key columns of the published tables."""

    metric: str
    R: int | None = None
    a: int | None = None
    b: int | None = None
    classifier: str | None = None
    C: float | None = None
    n_estimators: int | None = None

    @property
    def column(self) -> str:
        """Return its column in the `objects` table, such as `dogd_127_3`."""
        return "_".join(str(value) for value in astuple(self) if value is not None)


CPR_SWEEP = tuple(Setting("cpr", R=radius) for radius in RADII)
DOGD_SWEEP = tuple(Setting("dogd", a=a, b=b) for a, b in WINDOW_PAIRS)
SEPARABILITY_SWEEP = (
    *(Setting("separability", classifier="logistic", C=strength) for strength in (2, 1, 0.5)),
    *(Setting("separability", classifier="random_forest", n_estimators=n) for n in (2, 4, 8, 16)),
)

# The settings of the paper's main results.
CPR = Setting("cpr", R=5)
DOGD = Setting("dogd", a=127, b=3)
SEPARABILITY = SEPARABILITY_SWEEP[0]


@dataclass(frozen=True)
class Measure:
    """A property of an object. `compute(sample)` returns its columns of the `objects` table.

    `reported` lists the columns that an audit shows, each under its name there. A measure
    `of_texture` is costly, so its results are cached.
    """

    compute: Lazy
    reported: Mapping[str, str]
    of_texture: bool = False


MEASURES = {
    "tree_likeness": Measure(
        Lazy("samscope.measures.tree_likeness:measure_tree_likeness"),
        reported={"cpr": CPR.column, "dogd": DOGD.column},
    ),
    "separability": Measure(
        Lazy("samscope.measures.separability:measure_separability"),
        reported={"separability": SEPARABILITY.column, "separability_cv": "separability_cv"},
        of_texture=True,
    ),
}


def chosen_settings(settings: Mapping[str, Any]) -> tuple[Setting, Setting]:
    """Return CPR at the `radius` and DoGD at the `windows` of some settings, or the paper's."""
    a, b = settings.get("windows", (DOGD.a, DOGD.b))
    return Setting("cpr", R=settings.get("radius", CPR.R)), Setting("dogd", a=a, b=b)
