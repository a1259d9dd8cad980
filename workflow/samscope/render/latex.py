"""Tables and figures as LaTeX floats that fit a two-column paper, with tables at 8 pt.

Nothing is scaled. A table that is too wide for the page is broken into bands of columns, and one
that is too tall goes on in further floats.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from samscope.render.grids import LOOSE_WIDTH, Block, Entry, Grid, Key, Number

# In points. These are of LaTeX's two-column article, whose page is smaller than a conference's.
_COLUMN, _PAGE, _PAGE_HEIGHT = 229, 469, 545
_LINE, _CAPTION_LINE, _RULES = 9, 12, 20
_GAP, _MOST_LINES_WITH_GAPS = 2, 42
_FONT = r"\fontsize{8}{9}\selectfont"
# The padding on each side of a column.
_LEAST_PADDING, _PADDING_FOR_A_DAGGER, _MOST_PADDING = 1.5, 2, 5
_WIDEST_LABEL, _NARROWEST_HEADING = 170, 40
_MOST_COLUMNS_KEPT_TOGETHER = 4
# With an interval and a published value, a row takes three lines.
_MOST_ROWS_OF_THREE_LINES = 4
# Of Computer Modern at 8 pt, which is wider than Times. A capital takes the default.
_WIDTHS = {
    character: width
    for width, characters in {
        2.4: ".,:;'[]il",
        2.85: " -fj",
        3.35: "()rstI",
        3.8: "cez",
        4.25: "0123456789ago/–↑↓",
        4.75: "bdhknpquvxyτρS",
        7.1: "m%",
        8.8: "MW@",
    }.items()
    for character in characters
}
_DEFAULT_WIDTH, _BOLD, _ITALIC = 6.65, 1.16, 1.05
_PUBLISHED = "published"

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # After the end of a row, these two would be read as its options.
    | {"[": "{[}", "*": "{*}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "–": "--",
        "−": "$-$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
        "²": "$^2$",
        "†": r"$\dagger$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
    | {x: f"$\\{unicodedata.name(x).split()[-1].lower()}$" for x in "αβγδεθμπρστ"}
    | {"λ": r"$\lambda$"}  # Unicode spells it "lamda".
)


def escape(text: str) -> str:
    """Return LaTeX that prints this text."""
    return " ".join(text.splitlines()).translate(_ESCAPES)


def figure_float(target: str, caption: str, share_of_page: float) -> str:
    """Return a float for figures/<target>.pdf, which is this share of a page's width."""
    is_narrow = share_of_page <= _COLUMN / _PAGE
    kind, width = ("figure", "") if is_narrow else ("figure*", f"{share_of_page:.2f}")
    size = rf"width={width}\linewidth,height=0.8\textheight,keepaspectratio"
    lines = [
        "% Needs the graphicx package.",
        rf"\begin{{{kind}}}[tp]",
        r"\centering",
        rf"\includegraphics[{size}]{{figures/{target}.pdf}}",
        rf"\caption{{{escape(caption)}}}",
        rf"\label{{fig:{target}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def table_float(grid: Grid, name: str) -> str:
    """Return a grid as a float with the label tab:<name>, and its notes below it."""
    bands, notes = _arranged(grid)
    kind = "table" if _width_for(bands) == _COLUMN else "table*"
    lines = ["% Needs the booktabs package."]
    pages = _pages(bands, _room(grid, notes, _width_for(bands)))
    for page in pages:
        lines += [rf"\begin{{{kind}}}[tp]", r"\centering"]
        if page is pages[0]:
            lines += [rf"\caption{{{escape(grid.caption)}}}", rf"\label{{tab:{name}}}"]
        else:
            lines.append(r"\addtocounter{table}{-1}\caption[]{Continued.}")
        lines += [r"\smallskip", *_tabular(page, _width_for(bands))]
        if page is pages[-1]:
            lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{{_FONT}\raggedright")
            lines.append(escape(notes) + r"\par}")
        lines.append(rf"\end{{{kind}}}")
    return "\n".join(lines) + "\n"


def bare_tabular(grid: Grid) -> str:
    """Return a grid's `tabular` alone, with its caption and notes as comments."""
    bands, notes = _arranged(grid)
    comments = [f"% {escape(x)}" for x in ("Needs the booktabs package.", grid.caption, notes)]
    return "\n".join([*comments, *_tabular(bands, _width_for(bands))]) + "\n"


@dataclass(frozen=True)
class _Text:
    """Some LaTeX, and its width in points."""

    source: str = ""
    width: float = 0


@dataclass(frozen=True)
class _Band:
    """One `tabular`: a block, or as many of its columns as fit the page."""

    block: Block
    with_intervals: bool

    @cached_property
    def rows(self) -> list[list[list[_Text]]]:
        """Typeset each row as its lines, which have a text for each column."""
        rows = []
        above: Key = ()
        for labels, entries in self.block.rows:
            is_new = [labels[: n + 1] != above[: n + 1] for n in range(len(labels) - 1)] + [True]
            shown = [text * new for text, new in zip(labels, is_new, strict=True)]
            rows.append(self._lines(shown, entries))
            above = labels
        return rows

    def _lines(self, labels: list[str], entries: Sequence[Entry]) -> list[list[_Text]]:
        wrapped = [_wrap(text, _WIDEST_LABEL) for text in labels]
        depth = max(map(len, wrapped))
        stubs = [[_plain("".join(x[n : n + 1])) for x in wrapped] for n in range(depth)]
        lines = [[*stub, *[_Text()] * len(entries)] for stub in stubs]
        lines[0][len(labels) :] = [self._first_line(entry) for entry in entries]
        blank = [_Text()] * len(labels)
        intervals = [_compact(entry.ours.interval) if entry.ours else "" for entry in entries]
        if self.with_intervals and any(intervals):
            lines.append([*blank, *map(_plain, intervals)])
        beneath = [entry.published if entry.ours else None for entry in entries]
        if any(beneath):
            stub = [*blank[1:], _italic(_plain(_PUBLISHED))]
            lines.append([*stub, *(_italic(self._number(each)) for each in beneath)])
        return lines

    def _first_line(self, entry: Entry) -> _Text:
        if entry.ours is None:
            return _italic(self._number(entry.published))
        text = self._number(entry.ours)
        is_marked = entry.ours.is_loose and not self.with_intervals
        return replace(text, source=text.source + r"\rlap{$^\dagger$}" * is_marked)

    def _number(self, number: Number | None) -> _Text:
        if number is None:
            return _Text()
        text, attached = _plain(number.text), _plain(number.attached.replace(" ± ", "±"))
        if self.with_intervals and number.text.startswith("−"):  # Centred digits then line up.
            text = replace(
                text, source=text.source + r"\hphantom{$-$}", width=text.width + _width("−")
            )
        if number.is_best:
            text = _Text(rf"\textbf{{{text.source}}}", text.width * _BOLD)
        return _Text(text.source + attached.source, text.width + attached.width)

    @cached_property
    def _headings(self) -> tuple[list[list[tuple[int, list[str]]]], list[float]]:
        """Return each level's spans with their wrapped titles, and the widths of the columns."""
        block, labels = self.block, len(self.block.row_titles)
        lines = [line for row in self.rows for line in row]
        widths = [max(text.width for text in column) for column in zip(*lines, strict=True)]
        widths[:labels] = map(max, widths, map(_width, block.row_titles))
        columns = [(block.title, *each) if block.title else each for each in block.columns]
        levels: list[list[tuple[int, list[str]]]] = []
        for depth in range(len(columns[0]), 0, -1):
            levels.insert(0, [])
            start = labels
            is_last = depth == len(columns[0])
            keys = [(n * is_last, each[:depth]) for n, each in enumerate(columns)]
            for (_, titles), run in groupby(keys):
                span = len(list(run))
                room = sum(widths[start : start + span]) + 2 * _LEAST_PADDING * (span - 1)
                wrapped = _wrap(titles[-1], max(room, _NARROWEST_HEADING))
                start += span
                widths[start - 1] += max(max(map(_width, wrapped)) - room, 0)
                levels[0].append((span, wrapped))
        return levels, widths

    def width(self, padding: float = _LEAST_PADDING) -> float:
        widths = self._headings[1]
        if not self.with_intervals and any(x.ours and x.ours.is_loose for x in self.block.entries):
            padding = max(padding, _PADDING_FOR_A_DAGGER)
        return sum(widths) + padding * (2 * len(widths) - 1)

    @property
    def heading_height(self) -> float:
        levels = self._headings[0]
        return _RULES + sum(_LINE * max(len(x) for _, x in level) + 4 for level in levels)

    @property
    def height(self) -> float:
        return self.heading_height + _LINE * sum(map(len, self.rows)) + self._gap * len(self.rows)

    @property
    def _gap(self) -> float:
        """Return the space that keeps rows of several lines apart, unless the page is full."""
        lines = sum(map(len, self.rows))
        return _GAP if len(self.rows) < lines <= _MOST_LINES_WITH_GAPS else 0

    def source(self, room: float) -> Iterator[str]:
        (levels, widths), labels = self._headings, len(self.block.row_titles)
        padding = min((room - sum(widths)) / (2 * len(widths) - 1), _MOST_PADDING)
        has_attached = any(x.attached for e in self.block.entries for x in vars(e).values() if x)
        columns = "l" * labels + ("l" if has_attached else "rc"[self.with_intervals]) * len(
            self.block.columns
        )
        yield rf"\setlength{{\tabcolsep}}{{{max(math.floor(10 * padding) / 10, 1)}pt}}%"
        yield from (rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule")
        for level in levels[:-1]:
            yield _row([""] * labels + [_spanning(span, lines) for span, lines in level])
            rules, first = [], labels + 1
            for span, _ in level:
                rules.append(rf"\cmidrule(l{{2pt}}r{{2pt}}){{{first}-{first + span - 1}}}")
                first += span
            yield " ".join(rules)
        titles = [_spanning(1, lines) for _, lines in levels[-1]]
        yield from (_row([*map(escape, self.block.row_titles), *titles]), r"\midrule")
        for row in self.rows:
            yield from [rf"\addlinespace[{self._gap}pt]"] * bool(
                self._gap and row is not self.rows[0]
            )
            yield from (_row([text.source for text in line]) for line in row)
        yield from (r"\bottomrule", r"\end{tabular}%")


def _arranged(grid: Grid) -> tuple[list[_Band], str]:
    """Choose the bands, with the intervals if they cost no further band or page, and the notes."""
    plain = _bands(grid.blocks, with_intervals=False)
    if any(x.attached for x in grid.numbers):
        short = _bands(list(map(_shortened, grid.blocks)), with_intervals=False)
        return min(plain, short, key=len), _notes(grid, False)
    is_long = grid.has_pairs and len(grid.blocks[0].rows) > _MOST_ROWS_OF_THREE_LINES
    if any(x.is_loose if is_long else x.interval for x in grid.numbers):
        full, notes = _bands(grid.blocks, with_intervals=True), _notes(grid, True)
        is_whole = len(full) <= max(len(plain), len(grid.blocks))
        if is_whole and sum(x.height for x in full) <= _room(grid, notes, _width_for(full)):
            return full, notes
    return plain, _notes(grid, False)


def _shortened(block: Block) -> Block:
    """Make room for more columns, by writing ".747 ↑12%" for "0.747 ↑12.3%"."""

    def short(number: Number | None) -> Number | None:
        if number is None:
            return None
        attached = re.sub(r"[\d.]+(?=%)", lambda x: f"{float(x[0]):.0f}", number.attached)
        text, attached = (re.sub(r"\b0\.", ".", each) for each in (number.text, attached))
        return replace(number, text=text, attached=attached)

    rows = [
        (key, [Entry(short(x.ours), short(x.published)) for x in row]) for key, row in block.rows
    ]
    return replace(block, rows=rows)


def _notes(grid: Grid, with_intervals: bool) -> str:
    key = []
    if with_intervals:
        key.append("95% intervals are in brackets.")
    elif any(each.is_loose for each in grid.numbers):
        key.append(f"† The 95% interval is wider than {LOOSE_WIDTH}.")
    if grid.has_pairs:
        key.append("Published values are in italics, beneath ours.")
    return " ".join([*key, *grid.notes])


def _bands(blocks: Sequence[Block], with_intervals: bool) -> list[_Band]:
    """Set two blocks side by side if they fit so, and otherwise one below the other."""
    if len(blocks) == 2 and (joined := _side_by_side(*blocks)):
        band = _Band(joined, with_intervals)
        if band.width() <= _PAGE:
            return [band]
    ours, *theirs = blocks
    published = (band for block in theirs for band in _split_columns(block, with_intervals=False))
    return [*_split_columns(ours, with_intervals), *published]


def _side_by_side(left: Block, right: Block) -> Block | None:
    """Join two blocks by their rows' labels, unless they have none in common."""
    ours, theirs = dict(left.rows), dict(right.rows)
    if ours.keys().isdisjoint(theirs) or len(ours) < len(left.rows):
        return None
    keys = list(ours | theirs)
    prefixes = [key[:-1] for key in keys]
    keys.sort(key=lambda key: prefixes.index(key[:-1]))
    blank_left, blank_right = ([Entry()] * len(block.columns) for block in (left, right))
    return Block(
        "",
        left.row_titles,
        [(block.title, *column) for block in (left, right) for column in block.columns],
        [(key, [*ours.get(key, blank_left), *theirs.get(key, blank_right)]) for key in keys],
    )


def _split_columns(block: Block, with_intervals: bool) -> list[_Band]:
    def band(start: int, stop: int) -> _Band:
        rows = [(key, x[start:stop]) for key, x in block.rows if set(x[start:stop]) != {Entry()}]
        return _Band(replace(block, columns=block.columns[start:stop], rows=rows), with_intervals)

    if (whole := band(0, len(block.columns))).width() <= _PAGE:
        return [whole]
    bands, start, stop = [], 0, 0
    for size in _runs(block.columns):
        if stop > start and band(start, stop + size).width() > _PAGE:
            bands.append(band(start, stop))
            start = stop
        stop += size
    return [*bands, band(start, stop)]


def _runs(columns: Sequence[Key]) -> Iterator[int]:
    """Yield the sizes of the runs of columns that a band keeps together, such as a τ and its ρ."""
    for _, run in groupby(columns, key=lambda titles: titles[:-1] or titles):
        size = len(list(run))
        yield from [size] if size <= _MOST_COLUMNS_KEPT_TOGETHER else [1] * size


def _width_for(bands: Sequence[_Band]) -> int:
    return _COLUMN if all(band.width(padding=2.5) <= _COLUMN for band in bands) else _PAGE


def _room(grid: Grid, notes: str, width: int) -> float:
    """Return the height that a page has left beside the caption and the notes."""
    caption = len(_wrap(f"Table 100: {grid.caption}", width * 8.5 / 10))
    return _PAGE_HEIGHT - 16 - _CAPTION_LINE * caption - _LINE * len(_wrap(notes, width))


def _pages(bands: Sequence[_Band], room: float) -> list[list[_Band]]:
    pages: list[list[_Band]] = [[]]
    for band in (part for whole in bands for part in _split_rows(whole, room)):
        if pages[-1] and sum(each.height for each in (*pages[-1], band)) > room:
            pages.append([])
        pages[-1].append(band)
    return pages


def _split_rows(band: _Band, room: float) -> list[_Band]:
    if band.height <= room:
        return [band]
    rows = band.block.rows
    size = max(int((room - band.heading_height) / _LINE / max(map(len, band.rows))), 1)
    size = math.ceil(len(rows) / math.ceil(len(rows) / size))
    parts = (rows[start : start + size] for start in range(0, len(rows), size))
    return [replace(band, block=replace(band.block, rows=part)) for part in parts]


def _tabular(bands: Sequence[_Band], room: float) -> Iterator[str]:
    yield f"{{{_FONT}"
    if len(bands) == 1:
        yield from bands[0].source(room)
    else:
        yield r"\begin{tabular}{@{}c@{}}"
        for band in bands:
            yield from band.source(room)
            yield r"\\" + r"\addlinespace[5pt]" * (band is not bands[-1])
        yield r"\end{tabular}%"
    yield "}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _spanning(span: int, lines: list[str]) -> str:
    text = r"\\".join(map(escape, lines))
    if len(lines) > 1:
        text = rf"\begin{{tabular}}[b]{{@{{}}c@{{}}}}{text}\end{{tabular}}"
    return rf"\multicolumn{{{span}}}{{c}}{{{text}}}"


def _italic(text: _Text) -> _Text:
    return _Text(rf"{{\itshape {text.source}}}", text.width * _ITALIC) if text.source else text


def _compact(interval: str) -> str:
    """Drop the zeros that an interval within ±1 doesn't need, as in [−1,−.20]."""
    if re.search(r"[1-9]\d*\.", short := re.sub(r"\b1\.0+\b", "1", interval)):
        return interval
    return short.replace("0.", ".").replace(" −", "−")


def _plain(text: str) -> _Text:
    return _Text(escape(text), _width(text))


def _width(text: str) -> float:
    return sum(_WIDTHS.get(character, _DEFAULT_WIDTH) for character in text)


def _wrap(text: str, room: float) -> list[str]:
    lines = text.split()[:1] or [""]
    for word in text.split()[1:]:
        if _width(longer := f"{lines[-1]} {word}") <= room:
            lines[-1] = longer
        else:
            lines.append(word)
    return lines
