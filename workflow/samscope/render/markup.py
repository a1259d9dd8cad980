"""Grids of plain text as Markdown or as booktabs LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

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


@dataclass(frozen=True)
class Grid:
    """Each row starts with its labels. Each column has a title for every level of heading."""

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
