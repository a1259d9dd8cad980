"""Any table, plot or gallery, and the scorecard."""

from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.table_files import write_csv
from samscope.papers.artifacts import Chart, Gallery, Plot, Table
from samscope.papers.claims import write_scorecard
from samscope.papers.registry import ARTIFACTS
from samscope.render.figures import save_figure
from samscope.render.tables import write_result_table
from samscope.stats.estimates import Bootstrap, read_cells, to_table


def build_table(
    published: list[Path],
    out: Path,
    *,
    target: str,
    settings: dict[str, Any],
    bootstrap: dict[str, Any],
    **inputs: list[Path],
) -> None:
    table = ARTIFACTS[target]
    assert isinstance(table, Table)
    cells = table.query(table.needs.results(**settings, **inputs), Bootstrap(**bootstrap))
    if published:
        cells = ({"table": target.rpartition("table")[2], **cell} for cell in cells)
    write_result_table(
        to_table(cells, next(iter(published), None), table.unmatched), table.layout, out
    )


def draw_plot(
    out: Path,
    numbers: Path,
    *,
    target: str,
    settings: dict[str, Any],
    bootstrap: dict[str, Any],
    **inputs: list[Path],
) -> None:
    plot = ARTIFACTS[target]
    assert isinstance(plot, Plot)
    table = plot.query(plot.needs.results(**settings, **inputs), Bootstrap(**bootstrap))
    if isinstance(plot, Chart):
        write_result_table(table, plot.layout, numbers)
    else:
        write_csv(numbers, table)
    save_figure(plot.draw(table), out)


def draw_gallery(out: Path, *, target: str, settings: dict[str, Any], **inputs: list[Path]) -> None:
    gallery = ARTIFACTS[target]
    assert isinstance(gallery, Gallery)
    save_figure(gallery.draw(gallery.needs.results(**settings, **inputs)), out)


def score_claims(
    tables: list[Path], out: Path, *, results: dict[str, dict[str, Any]], bootstrap: dict[str, Any]
) -> None:
    """`results` has the settings and inputs of each artifact, in the order of their `tables`."""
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
