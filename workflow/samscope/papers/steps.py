"""The steps that build any table, plot or gallery, and the scorecard."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.lazy import Lazy
from samscope.core.table_files import write_csv
from samscope.methods.registry import FEEDBACK
from samscope.papers.artifacts import Chart, Table
from samscope.papers.claims import write_scorecard
from samscope.papers.prompting.inputs import HUMAN
from samscope.papers.registry import ARTIFACTS
from samscope.render.tables import write_result_table
from samscope.stats.estimates import Bootstrap, read_cells, to_table

# Importing matplotlib takes longer than most tables do.
save_figure = Lazy("samscope.render.figures:save_figure")


def build_table(
    out: Path,
    *,
    target: str,
    query: str,
    stands_for: dict[str, str] | None = None,
    published: Sequence[Path] = (),
    **arguments: Any,
) -> None:
    """Write the cells that `query` yields as CSV, Markdown and LaTeX, beside published values."""
    table, cells = ARTIFACTS[target], _compute(target, query, **arguments)
    assert isinstance(table, Table)
    if published:
        cells = ({"table": target.rpartition("table")[2], **cell} for cell in cells)
    paper = next(iter(published), None)
    # On a data set that stands for the paper's, the simulated clicker has the people's place.
    words = {ours: {ours: theirs, FEEDBACK: HUMAN} for ours, theirs in (stands_for or {}).items()}
    write_result_table(to_table(cells, paper, table.unmatched, words), table.layout, out)


def draw_plot(
    out: Path, numbers: Path, *, target: str, query: str, draw: str, **arguments: Any
) -> None:
    """Write the table that `query` returns, and the plot that `draw` makes of it."""
    plot, table = ARTIFACTS[target], _compute(target, query, **arguments)
    if isinstance(plot, Chart):
        write_result_table(table, plot.layout, numbers)
    else:
        write_csv(numbers, table)
    save_figure(Lazy(draw)(table), out)


def draw_gallery(out: Path, *, target: str, draw: str, scope: dict, **inputs: list[Path]) -> None:
    """Draw a figure of example images."""
    save_figure(Lazy(draw)(ARTIFACTS[target].needs.results(**scope, **inputs)), out)


def _compute(
    target: str, query: str, options: dict, scope: dict, bootstrap: dict, **inputs: list[Path]
) -> Any:
    results = ARTIFACTS[target].needs.results(**scope, **inputs)
    return Lazy(query)(results, Bootstrap(**bootstrap), **options)


def score_claims(
    tables: list[Path], out: Path, *, results: dict[str, dict[str, Any]], bootstrap: dict[str, Any]
) -> None:
    """Write the scorecard. `results` has the settings and inputs behind each of the `tables`."""
    claims = []
    for (target, fields), table in zip(results.items(), tables, strict=True):
        artifact = ARTIFACTS[target]
        assert artifact.claims
        claims += artifact.claims(
            artifact.needs.results(**fields), read_cells(table), Bootstrap(**bootstrap)
        )
    if not claims:
        raise InputError("scorecard needs a `limits` or a `prompting` section in the config.")
    write_scorecard(claims, out)
