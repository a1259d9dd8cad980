"""The one renderer of result tables: tidy CSV, and Markdown and LaTeX in the paper's layout."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.core.file_io import write_text
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import write_csv
from samscope.render.labels import Layout, Panel, label, number

_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "τ": r"$\tau$",
        "ρ": r"$\rho$",
    }
)

# Intervals make a cell three times as wide, so wider grids leave them to the CSV.
_MAX_COLUMNS_WITH_INTERVALS = 4
# By how a statistic's name starts or ends. Others take the layout's decimals.
_FORMATS = {
    "p_value": ".1e",
    "rank": ".0f",
    "clusion": ".0f",
    "samples": ".0f",
    "pct_change": "z.1f",
}


@dataclass(frozen=True)
class Grid:
    """A table as plain text. Rows start with their labels. A column has a title at each level."""

    caption: str
    row_titles: Sequence[str]
    column_titles: Sequence[Sequence[str]]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]


def to_markdown(grids: Sequence[Grid]) -> str:
    return "\n".join("\n".join(_markdown_lines(grid)) + "\n" for grid in grids)


def to_latex(grids: Sequence[Grid]) -> str:
    tables = "\n".join("\n".join(_latex_lines(grid)) + "\n" for grid in grids)
    return f"% Needs the booktabs and graphicx packages.\n{tables}"


def _markdown_lines(grid: Grid) -> Iterator[str]:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_<>|&$~]|\](?=\())", r"\\\1", text)

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |"

    yield from (escape(grid.caption), "")
    yield line([*grid.row_titles, *(" ".join(titles) for titles in grid.column_titles)])
    yield line(["---"] * len(grid.row_titles) + ["---:"] * len(grid.column_titles))
    yield from map(line, grid.rows)
    yield from ("", escape(" ".join(grid.notes)))


def _latex_lines(grid: Grid) -> Iterator[str]:
    labels = len(grid.row_titles)
    heading = [*grid.row_titles, *(titles[-1] for titles in grid.column_titles)]

    yield from (r"\begin{table}", r"\centering")
    yield rf"\caption{{{_latex(' '.join([grid.caption, *grid.notes]))}}}"
    yield _SHRINK_TO_FIT
    yield rf"\begin{{tabular}}{{{'l' * labels}{'r' * len(grid.column_titles)}}}"
    yield r"\toprule"
    for level in range(len(grid.column_titles[0]) - 1):
        yield from _latex_spans([titles[: level + 1] for titles in grid.column_titles], labels)
    yield from (_latex_row(heading), r"\midrule", *map(_latex_row, grid.rows), r"\bottomrule")
    yield from (r"\end{tabular}}", r"\end{table}")


def _latex_spans(columns: list[Sequence[str]], labels: int) -> Iterator[str]:
    cells, rules, first = [""] * labels, [], labels + 1
    for titles, run in groupby(columns):
        span = len(list(run))
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex(titles[-1])}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + span - 1}}}")
        first += span
    yield " & ".join(cells) + r" \\"
    yield " ".join(rules)


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(map(_latex, cells)) + r" \\"


def _latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES)


def write_result_table(table: pd.DataFrame, layout: Layout, csv: Path) -> None:
    """Write `csv`, and the `.md` and `.tex` files beside it."""
    panels = layout.panels or [Panel("", list(table["statistic"].unique()))]
    grids = [
        _grid(cells, _as_in(panel, layout), panel.title)
        for panel in panels
        if len(cells := table[table["statistic"].isin(panel.statistics)])
    ]
    write_grids(table, grids, csv)


def write_grids(table: pd.DataFrame, grids: Sequence[Grid], csv: Path) -> None:
    write_csv(csv, table)
    write_text(csv.with_suffix(".md"), to_markdown(grids))
    write_text(csv.with_suffix(".tex"), to_latex(grids))


def _as_in(panel: Panel, layout: Layout) -> Layout:
    return replace(layout, rows=panel.rows or layout.rows, columns=panel.columns or layout.columns)


def _grid(cells: pd.DataFrame, layout: Layout, title: str) -> Grid:
    records = cells.to_dict("records")
    row_keys = [tuple(record[key] for key in layout.rows) for record in records]
    column_keys = [tuple(record[key] for key in layout.columns) for record in records]
    by_position = dict(zip(zip(row_keys, column_keys, strict=True), records, strict=True))
    assert len(by_position) == len(records), "The layout leaves out a key that tells cells apart."
    rows, columns = _nested_order(row_keys), _nested_order(column_keys)
    with_intervals = len(columns) <= _MAX_COLUMNS_WITH_INTERVALS
    return Grid(
        caption=f"{layout.caption} {title}".strip(),
        row_titles=[label(key) for key in layout.rows],
        column_titles=[[label(value) for value in column] for column in columns],
        rows=[
            [label(value) for value in row]
            + [_text(by_position.get((row, at)), layout.decimals, with_intervals) for at in columns]
            for row in rows
        ],
        notes=_notes(cells, with_intervals),
    )


def _nested_order(keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Order distinct keys by first appearance, with those of one prefix side by side."""
    first_seen: dict[tuple[str, ...], int] = {}
    for key in keys:
        for length in range(1, len(key) + 1):
            first_seen.setdefault(key[:length], len(first_seen))
    return sorted(set(keys), key=lambda key: [first_seen[key[: n + 1]] for n in range(len(key))])


def _text(record: dict[Any, Any] | None, decimals: int, with_interval: bool) -> str:
    if record is None:
        return ""

    statistic = record["statistic"]
    fitting = (
        s for key, s in _FORMATS.items() if statistic.startswith(key) or statistic.endswith(key)
    )
    style = next(fitting, f"z.{decimals}f")

    text = number(record["value"], style)
    if with_interval and not math.isnan(record["ci_low"]):
        text += f" [{number(record['ci_low'], style)}, {number(record['ci_high'], style)}]"
    published = record["published"]
    return text if math.isnan(published) else f"{text} ({number(published, style)})"


def _notes(cells: pd.DataFrame, with_intervals: bool) -> list[str]:
    notes = []
    if cells["published"].notna().any():
        notes.append("Published values are in parentheses.")
    if cells["ci_low"].notna().any():
        notes.append(f"95% intervals are in {'brackets' if with_intervals else 'the CSV file'}.")
    fewest, most = cells["n"].min(), cells["n"].max()
    notes.append(f"n = {most}." if fewest == most else f"n = {fewest} to {most}.")
    for note, affected in cells[cells["note"] != ""].groupby("note"):
        notes.append(f"{', '.join(map(label, affected['dataset'].unique()))}: {note}.")
    if stand_ins := merge_stand_ins(cells["stand_ins"]):
        notes.append(f"Stand-ins, not the paper's: {stand_ins}.")
    return notes
