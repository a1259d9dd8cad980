"""Writes a result table: tidy CSV, and Markdown, HTML and LaTeX in the paper's layout."""

import re
import shutil
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path

import pandas as pd

from samscope.core.file_io import atomic, write_json, write_text
from samscope.core.table_files import write_csv
from samscope.render.grids import Block, Entry, Grid, Number, lay_out
from samscope.render.labels import Layout
from samscope.render.latex import bare_tabular, table_float

# In a table's folder. It has each panel's caption and HTML, from which the report is put together.
PANELS = "panels.json"
# Intervals make a Markdown cell three times as wide, so a wider grid has them only if it must.
_MAX_COLUMNS_WITH_INTERVALS = 4
_STYLE = Path(__file__).with_name("results.css")


def write_result_table(
    table: pd.DataFrame, layout: Layout, csv: Path, unmatched: pd.DataFrame | None = None
) -> None:
    """Write `csv` and the other formats. `unmatched` has the published cells that it lacks."""
    write_grids(table, lay_out(table, layout, unmatched), csv)


def write_grids(table: pd.DataFrame, grids: Sequence[Grid], csv: Path) -> None:
    """Write `csv`, and beside it the grids as `.md` and `.html`, and the first grid as `.tex`.

    A folder of the same name gets the first grid's bare `tabular`, and the other grids' LaTeX.
    """
    write_csv(csv, table)
    write_text(csv.with_suffix(".md"), to_markdown(grids))
    write_text(csv.with_suffix(".html"), _html_page(csv.stem, grids))
    write_text(csv.with_suffix(".tex"), table_float(grids[0], csv.stem))
    shutil.rmtree(csv.with_suffix(""), ignore_errors=True)  # A rename can't replace a folder.
    with atomic(csv.with_suffix("")) as folder:
        write_text(folder / "tabular.tex", bare_tabular(grids[0]))
        for grid in grids[1:]:
            write_text(folder / f"{grid.name}.tex", table_float(grid, f"{csv.stem}:{grid.name}"))
            write_text(folder / f"{grid.name}_tabular.tex", bare_tabular(grid))
        write_json(folder / PANELS, {"panels": list(map(_for_report, grids))})


def _for_report(grid: Grid) -> dict[str, str | int]:
    about = {"name": grid.name, "caption": grid.caption, "title": grid.title}
    return {**about, "rows": len(grid.blocks[0].rows), "html": to_html(grid)}


def _notes(grid: Grid, with_intervals: bool) -> str:
    key = ["Published values are in parentheses."] * grid.has_pairs
    if any(number.interval for number in grid.numbers):
        key.append(f"95% intervals are in {'brackets' if with_intervals else 'the CSV file'}.")
    return " ".join([*key, *grid.notes])


def to_markdown(grids: Sequence[Grid]) -> str:
    return "\n".join("\n".join(_markdown_lines(grid)) + "\n" for grid in grids)


def _markdown_lines(grid: Grid) -> Iterator[str]:
    is_narrow = len(grid.blocks[0].columns) <= _MAX_COLUMNS_WITH_INTERVALS
    with_intervals = is_narrow or any(number.is_loose for number in grid.numbers)

    def number(shown: Number) -> str:
        text = _markdown(shown.text)
        interval = f" {shown.interval}" if with_intervals and shown.interval else ""
        return (f"**{text}**" if shown.is_best else text) + shown.attached + interval

    def cell(entry: Entry) -> str:
        texts = [number(each) for each in (entry.ours, entry.published) if each]
        return f"{texts[0]} ({texts[1]})" if len(texts) == 2 else "".join(texts)

    def line(*cells: str) -> str:
        return f"| {' | '.join(cells)} |"

    yield from (_markdown(grid.caption), "")
    for block in grid.blocks:
        yield from (f"{_markdown(block.title)}:", "") if block.title else ()
        yield line(*map(_markdown, [*block.row_titles, *map(" ".join, block.columns)]))
        yield line(*["---"] * len(block.row_titles), *["---:"] * len(block.columns))
        yield from (line(*map(_markdown, key), *map(cell, row)) for key, row in block.rows)
        yield ""
    yield _markdown(_notes(grid, with_intervals))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_<>|&$~]|\](?=\())", r"\\\1", text)


def to_html(grid: Grid) -> str:
    """Return a grid's tables and notes, without its caption."""
    with_intervals = not any(number.attached for number in grid.numbers)
    tables = "".join("".join(_html_parts(block, with_intervals)) for block in grid.blocks)
    return f'{tables}<p class="notes">{escape(_notes(grid, with_intervals))}</p>'


def _html_page(title: str, grids: Sequence[Grid]) -> str:
    body = "".join(f"<p>{escape(grid.caption)}</p>\n{to_html(grid)}\n" for grid in grids)
    head = f'<meta charset="utf-8"><title>{escape(title)}</title>'
    style = _STYLE.read_text(encoding="utf-8")
    return f'<!doctype html>\n<html lang="en">{head}\n<style>\n{style}</style>\n{body}</html>\n'


def _html_parts(block: Block, with_intervals: bool) -> Iterator[str]:
    yield f'<p class="block">{escape(block.title)}</p>' if block.title else ""
    yield '<div class="scroll" tabindex="0"><table><thead>'
    levels = len(block.columns[0])
    for depth in range(1, levels + 1):
        is_last = depth == levels
        yield "<tr>"
        for title in block.row_titles:
            yield f'<th class="label">{escape(title)}</th>' if is_last else "<td></td>"
        keys = [(n * is_last, titles[:depth]) for n, titles in enumerate(block.columns)]
        for (_, titles), run in groupby(keys):
            span = "" if is_last else f' class="span" colspan="{len(list(run))}"'
            yield f"<th{span}>{escape(titles[-1])}</th>"
        yield "</tr>"
    yield "</thead><tbody>"
    for labels, entries in block.rows:
        yield "<tr>" + "".join(f'<th class="label">{escape(text)}</th>' for text in labels)
        yield from (f"<td>{_html_entry(entry, with_intervals)}</td>" for entry in entries)
        yield "</tr>\n"
    yield "</tbody></table></div>"


def _html_entry(entry: Entry, with_intervals: bool) -> str:
    def number(shown: Number) -> str:
        text = escape(shown.text)
        return (f"<b>{text}</b>" if shown.is_best else text) + shown.attached

    if entry.ours is None:
        return f"<i>{number(entry.published)}</i>" if entry.published else ""
    parts = [number(entry.ours)]
    if with_intervals and entry.ours.interval:
        parts.append(f"<small>{entry.ours.interval}</small>")
    if entry.published:
        parts.append(f"<i>({number(entry.published)})</i>")
    return " ".join(parts)
