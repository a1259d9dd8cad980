"""Make one table of the Limits paper: a query over the tidy tables, and a layout."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from samscope.analysis import limits_claims, limits_tables
from samscope.analysis.cells import Cell, to_table
from samscope.analysis.correlation import PARTIAL_STATISTIC, RANK_STATISTICS, UNGROUPED_STATISTICS
from samscope.analysis.estimates import Bootstrap
from samscope.analysis.results import Results
from samscope.metrics.settings import (
    CPR,
    CPR_SWEEP,
    DOGD,
    DOGD_SWEEP,
    SEPARABILITY_SWEEP,
    Setting,
)
from samscope.report.tables import Layout, Panel, write_result_table

_Table: TypeAlias = tuple[Callable[[Results, Bootstrap], Iterable[Cell]], Layout]

_GIVEN_AREA = Panel("Object by object, with area held constant.", [PARTIAL_STATISTIC])
_SYNTHETIC = (Panel("Synthetic objects.", RANK_STATISTICS), _GIVEN_AREA)
_GROUPED = (
    Panel(
        "In groups of five, as in the paper, with intervals widened for the bootstrap's bias.",
        RANK_STATISTICS,
    ),
    Panel("Object by object.", UNGROUPED_STATISTICS),
    _GIVEN_AREA,
)


def _ranked(
    metric: str, settings: Sequence[Setting], rows: str, columns: str, panels: Sequence[Panel]
) -> _Table:
    caption = f"Kendall's τ and Spearman's ρ between IoU and {metric}."
    layout = Layout(caption, rows.split(), [*columns.split(), "statistic"], panels)
    return partial(limits_tables.correlations, settings=settings), layout


_TABLES: dict[str, _Table] = {
    "table1": _ranked("tree-likeness", [CPR, DOGD], "model", "metric", _SYNTHETIC),
    "table2": _ranked("tree-likeness", [CPR, DOGD], "metric model", "dataset", _GROUPED),
    "table3": (
        limits_tables.separability_checked,
        Layout(
            "Kendall's τ and Spearman's ρ between IoU and textural separability.",
            ["model"],
            ["dataset", "statistic"],
            [
                *_GROUPED,
                Panel(
                    "In fives, with the cross-validated score.",
                    ["kendall_tau_cv", "spearman_rho_cv"],
                ),
                Panel(
                    "Means of both scores and of their sample counts.",
                    [*limits_tables.SEPARABILITY_MEANS],
                ),
            ],
        ),
    ),
    "table4": _ranked("CPR", CPR_SWEEP, "R", "model", _SYNTHETIC),
    "table5": _ranked("DoGD", DOGD_SWEEP, "a b", "model", _SYNTHETIC),
    "table6": _ranked("CPR", CPR_SWEEP, "R", "dataset model", _GROUPED),
    "table7": _ranked("CPR", CPR_SWEEP, "R model", "dataset", _GROUPED),
    "table8": _ranked("DoGD", DOGD_SWEEP, "a b", "dataset model", _GROUPED),
    "table9": _ranked("DoGD", DOGD_SWEEP, "a b model", "dataset", _GROUPED),
    "table10": _ranked(
        "textural separability",
        SEPARABILITY_SWEEP,
        "classifier C n_estimators model",
        "dataset",
        _GROUPED,
    ),
    "table11": (
        limits_tables.metric_agreement,
        Layout(
            "Pearson's r, Spearman's ρ and Kendall's τ between CPR and DoGD.",
            ["statistic"],
            ["dataset"],
        ),
    ),
    "search": (
        limits_tables.search,
        Layout(
            "Each metric's settings, ranked by the p-value of Kendall's τ with IoU on a training "
            "split, in groups of five. The paper chose R = 5, a = 127 and b = 3.",
            ["metric", "R", "a", "b"],
            ["statistic"],
        ),
    ),
    "retina_roads": (
        limits_claims.iou_by_source,
        Layout(
            "Mean IoU on synthetic objects, by the source of their shapes. The paper quotes "
            "about 0.05 for retinal vessels and 0.2 for roads from other studies.",
            ["dataset"],
            ["model"],
        ),
    ),
    "oversegmentation": (
        limits_claims.oversegmentation,
        Layout(
            f"Failures (IoU under {limits_claims.FAILURE_IOU}) on tree-like objects (CPR of "
            f"{limits_claims.TREE_LIKE_CPR} or more) and on others. A mask is over-segmented if "
            "it adds more pixels than it misses.",
            ["dataset", "model", "objects"],
            ["statistic"],
        ),
    ),
    "mask_choice": (
        limits_claims.mask_choice,
        Layout(
            "Mean IoU by the way one of SAM's masks is chosen. The paper reports the oracle, "
            "which needs the true mask.",
            ["dataset", "model"],
            ["selection"],
        ),
    ),
}


def run(
    shapes: list[Path],
    textures: list[Path],
    scores: list[Path],
    votes: list[Path],
    published: list[Path],
    out: Path,
    *,
    name: str,
    cast: dict[str, Any],
    resamples: int,
    seed: int,
) -> None:
    results = Results(**cast, shapes=shapes, textures=textures, scores=scores, votes=votes)
    query, layout = _TABLES[name]
    cells = query(results, Bootstrap(resamples, seed))
    if published:
        numbered = ({"table": name.removeprefix("table"), **cell} for cell in cells)
        table = to_table(numbered, published[0], ignored=[] if results.models else ["model"])
    else:
        table = to_table(cells)
    write_result_table(table, layout, out)
