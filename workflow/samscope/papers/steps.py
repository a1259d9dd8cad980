"""The steps that build any table, plot or gallery, and the scorecard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.lazy import Lazy
from samscope.core.table_files import write_csv
from samscope.methods.registry import FEEDBACK
from samscope.papers.artifacts import Chart, Table
from samscope.papers.claims import write_scorecard
from samscope.papers.prompting.inputs import HUMAN
from samscope.papers.registry import ARTIFACTS
from samscope.papers.seeds import inputs_by_seed, mean_over_seeds
from samscope.render.labels import Layout, using_names
from samscope.render.tables import write_result_table
from samscope.stats.estimates import Bootstrap, read_cells, to_table, unmatched_cells

# Importing matplotlib takes longer than most tables do.
save_figure = Lazy("samscope.render.figures:save_figure")
_IN_PEOPLES_PLACE = "The published values in the simulated clicker's column are those of people."


def build_table(
    out: Path,
    *,
    target: str,
    query: str,
    names: dict[str, str] | None = None,
    stands_for: dict[str, str] | None = None,
    published: Sequence[Path] = (),
    **arguments: Any,
) -> None:
    """Write the cells that `query` yields in every format, beside any published values."""
    artifact = ARTIFACTS[target]
    assert isinstance(artifact, Table)
    with using_names(names or {}):
        by_seed, layout = _compute(target, query, **arguments), artifact.layout
        if not published:
            write_result_table(mean_over_seeds(*map(to_table, by_seed)), layout, out)
            return
        number = {"table": target.rpartition("table")[2]}
        # On a data set that stands for the paper's, the simulated clicker has the people's place.
        words = {x: {x: theirs, FEEDBACK: HUMAN} for x, theirs in (stands_for or {}).items()}
        paper = published[0], artifact.unmatched, words
        tables = (to_table((number | cell for cell in cells), *paper) for cells in by_seed)
        table = mean_over_seeds(*tables)
        write_result_table(table, _with_clicker(layout, table), out, unmatched_cells(table, *paper))


def _with_clicker(layout: Layout, table: pd.DataFrame) -> Layout:
    """Say where the simulated clicker has the people's place, or leave it to a further panel."""
    if "strategy" not in table:
        return layout
    clicker, people = (table[table["strategy"] == name] for name in (FEEDBACK, HUMAN))
    if clicker["published"].notna().any():
        return replace(layout, note=f"{_IN_PEOPLES_PLACE} {layout.note}".strip())
    if set(clicker["dataset"]) <= set(people["dataset"]):
        first, *further = layout.panels
        return replace(layout, panels=[replace(first, without={"strategy": FEEDBACK}), *further])
    return layout


def draw_plot(
    out: Path,
    numbers: Path,
    *,
    target: str,
    query: str,
    draw: str,
    names: dict[str, str],
    **arguments: Any,
) -> None:
    """Write the table that `query` returns, and the plot that `draw` makes of it."""
    with using_names(names):
        plot, table = ARTIFACTS[target], mean_over_seeds(*_compute(target, query, **arguments))
        if isinstance(plot, Chart):
            write_result_table(table, plot.layout, numbers)
        else:
            write_csv(numbers, table)
        save_figure(Lazy(draw)(table), plot.about, out)


def draw_gallery(
    out: Path, *, target: str, draw: str, names: dict[str, str], scope: dict, **inputs: list[Path]
) -> None:
    """Draw a figure of example images."""
    gallery = ARTIFACTS[target]
    with using_names(names):
        save_figure(Lazy(draw)(gallery.needs.results(**scope, **inputs)), gallery.about, out)


def _compute(
    target: str,
    query: str,
    options: dict,
    scope: dict,
    bootstrap: dict,
    later_seeds: Sequence[Path] = (),
    **inputs: list[Path],
) -> Iterator[Any]:
    """Yield what a query gives for each seed's results."""
    for files in (inputs, *inputs_by_seed(inputs, later_seeds)):
        results = ARTIFACTS[target].needs.results(**scope, **files)
        yield Lazy(query)(results, Bootstrap(**bootstrap), **options)


def score_claims(
    tables: list[Path],
    out: Path,
    *,
    results: dict[str, dict[str, Any]],
    names: dict[str, str],
    bootstrap: dict[str, Any],
) -> None:
    """Write the scorecard. `results` has the settings and inputs behind each of the `tables`."""
    claims = []
    with using_names(names):
        for (target, fields), table in zip(results.items(), tables, strict=True):
            artifact = ARTIFACTS[target]
            assert artifact.claims
            claims += artifact.claims(
                artifact.needs.results(**fields), read_cells(table), Bootstrap(**bootstrap)
            )
        if not claims:
            raise InputError("scorecard needs a `limits` or a `prompting` section in the config.")
        write_scorecard(claims, out)
