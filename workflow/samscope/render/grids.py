"""Lays a tidy table out as rows and columns of text, with the published values in sight."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pandas as pd

from samscope.render.labels import Layout, Panel, label, listed, number, stand_ins_note
from samscope.stats.estimates import SEED_SPREAD

Key: TypeAlias = tuple[str, ...]
_Record: TypeAlias = dict[Any, Any]

NOT_RUN = "–"
_AVERAGE = "average"
# A correlation whose interval is wider than this is never printed as if it were sure.
LOOSE_WIDTH = 0.5
_CORRELATIONS = ("kendall", "spearman", "pearson", "rho")
_MOST_COUNTS_LISTED = 8
# By how a statistic's name starts or ends. Others take the layout's decimals.
_FORMATS = {
    "p_value": ".1e",
    "rank": ".0f",
    "clusion": ".0f",
    "samples": ".0f",
    "pairs": ".0f",
    "seconds": ".1f",
    "pct_change": "z.1f",
}


@dataclass(frozen=True)
class Number:
    """A number as text. `attached` is what follows it, such as a standard deviation."""

    text: str
    attached: str = ""
    interval: str = ""
    is_best: bool = False
    is_loose: bool = False


@dataclass(frozen=True)
class Entry:
    """What one cell shows: our number, the paper's, both or neither."""

    ours: Number | None = None
    published: Number | None = None


@dataclass(frozen=True)
class Block:
    """Rows of entries, by their labels. A column has a title at each level."""

    title: str
    row_titles: Sequence[str]
    columns: Sequence[Key]
    rows: Sequence[tuple[Key, Sequence[Entry]]]

    @property
    def entries(self) -> list[Entry]:
        return [entry for _, entries in self.rows for entry in entries]


@dataclass(frozen=True)
class Grid:
    """One captioned table: our block, and then any block of the paper's values for other data.

    `title` is the part of the caption that tells it from the table's other grids.
    """

    name: str
    caption: str
    blocks: Sequence[Block]
    notes: Sequence[str]
    title: str = ""

    @property
    def numbers(self) -> list[Number]:
        return [entry.ours for entry in self.blocks[0].entries if entry.ours]

    @property
    def has_pairs(self) -> bool:
        """Say whether any cell holds both our number and the paper's."""
        return any(entry.ours and entry.published for entry in self.blocks[0].entries)


def text_grid(
    name: str,
    caption: str,
    titles: Sequence[str],
    rows: Iterable[Sequence[str]],
    notes: Sequence[str] = (),
) -> Grid:
    """Make a grid of ready text, in which the first column labels the rows."""
    body = [((key,), [Entry(Number(x) if x else None) for x in rest]) for key, *rest in rows]
    block = Block("", titles[:1], [(title,) for title in titles[1:]], body)
    return Grid(name, caption, [block], notes, caption)


def lay_out(table: pd.DataFrame, layout: Layout, unmatched: pd.DataFrame | None) -> list[Grid]:
    """Make a grid of each panel that has cells. `unmatched` has the paper's cells that we lack."""
    paper = table[:0] if unmatched is None else unmatched
    shared = set(table["dataset"][table["published"].notna()]) - {_AVERAGE}
    if set(paper["dataset"]) - shared:  # Then the paper's average is over other data too.
        is_average = table["dataset"] == _AVERAGE
        paper = pd.concat([paper, table[is_average].dropna(subset="published")])
        table = table.assign(published=table["published"].mask(is_average))
    panels = layout.panels or [Panel("", list(table["statistic"].unique()))]
    grids = []
    for panel in (_keyed(each, layout) for each in panels):
        if (cells := _of_panel(table, panel))["statistic"].isin(panel.statistics).any():
            is_crowded = SEED_SPREAD in cells and bool(panel.attached)
            own = cells.drop(columns=SEED_SPREAD) if is_crowded else cells
            grids.append(_grid(own, _of_panel(paper, panel), shared, layout, panel))
            grids += [_seed_spreads(cells, layout, panel)] if is_crowded else []
    return grids


def _seed_spreads(cells: pd.DataFrame, layout: Layout, panel: Panel) -> Grid:
    """Lay out the spread over seeds by itself, for a panel whose cells have no room for it."""
    title = f"{panel.title} The standard deviation of each number over the seeds.".strip()
    name = f"{panel.name or panel.statistics[0]}_{SEED_SPREAD}"
    panel = replace(panel, title=title, attached=(), best="", name=name)
    blank = dict.fromkeys(("ci_low", "ci_high", "published"), math.nan)
    spreads = _of_panel(cells, panel).assign(value=lambda it: it[SEED_SPREAD], **blank)
    return _grid(spreads.drop(columns=SEED_SPREAD), spreads[:0], set(), layout, panel)


def _keyed(panel: Panel, layout: Layout) -> Panel:
    return replace(panel, rows=panel.rows or layout.rows, columns=panel.columns or layout.columns)


def _of_panel(table: pd.DataFrame, panel: Panel) -> pd.DataFrame:
    for key, value in panel.where.items():
        table = table[table[key] == value]
    for key, value in panel.without.items():
        table = table[table[key] != value]
    return table[table["statistic"].isin([*panel.statistics, *panel.attached])]


def _grid(
    cells: pd.DataFrame, paper: pd.DataFrame, shared: set[str], layout: Layout, panel: Panel
) -> Grid:
    """Lay out one panel. The paper's cells for a `shared` data set join ours."""
    cells, left_out = _without_empty_datasets(cells, panel)
    records = cells.to_dict("records")
    apart: list[_Record] = []
    taken = {_position(record, panel) for record in records}
    for record in paper.to_dict("records"):
        joins = record["dataset"] in shared and _position(record, panel) not in taken
        (records if joins else apart).append(record | {"is_run": False})
    blocks = [_without_repeats(_block("Ours" if apart else "", records, panel, layout.decimals))]
    if apart:
        theirs = _block(_title_of(apart, cells, panel), apart, panel, layout.decimals)
        rows = [(key, [Entry(None, x.published) for x in row]) for key, row in theirs.rows]
        blocks.append(replace(theirs, rows=rows))
    notes = [layout.note, *_notes(cells, panel, blocks[0]), *left_out]
    notes.append(stand_ins_note(cells["stand_ins"]))
    caption = f"{layout.caption} {panel.title}".strip()
    name = panel.name or panel.statistics[0]
    return Grid(name, caption, blocks, list(filter(None, notes)), panel.title)


def _without_repeats(block: Block) -> Block:
    """Give the published values one row of their own, if they are the same for all of many rows."""
    published = [[entry.published for entry in row] for _, row in block.rows]
    if len(published) < 3 or not all(published[0]) or any(x != published[0] for x in published):
        return block
    ours = [(key, [Entry(entry.ours) for entry in row]) for key, row in block.rows]
    key = *[""] * (len(block.row_titles) - 1), "Published"
    return replace(block, rows=[*ours, (key, [Entry(None, each) for each in published[0]])])


def _without_empty_datasets(cells: pd.DataFrame, panel: Panel) -> tuple[pd.DataFrame, list[str]]:
    """Leave out each data set that has no number at all, and say why."""
    if "dataset" not in (*panel.rows, *panel.columns) or cells["value"].isna().all():
        return cells, []
    is_kept = cells["dataset"].isin(cells.dropna(how="all", subset=["value", "published"]).dataset)
    reasons = cells[~is_kept].drop_duplicates("dataset").groupby("note")["dataset"]
    notes = [f"Left out: {listed(names)} ({why or 'no value'})." for why, names in reasons]
    return cells[is_kept], notes


def _title_of(apart: list[_Record], ours: pd.DataFrame, panel: Panel) -> str:
    is_same_data = {record["dataset"] for record in apart} <= set(ours["dataset"])
    title = "Published, for other models" if is_same_data else "Published, on other data"
    models = {record["model"] for record in apart} - {""}
    is_named = "model" in (*panel.rows, *panel.columns) or not models
    return title if is_named else f"{title} ({listed(sorted(models))})"


def _position(record: _Record, panel: Panel) -> tuple[Key, Key, bool]:
    row, column = (tuple(str(record[key]) for key in x) for x in (panel.rows, panel.columns))
    return row, column, record["statistic"] in panel.attached


def _block(title: str, records: list[_Record], panel: Panel, decimals: int) -> Block:
    by_position = {_position(record, panel): record for record in records}
    assert len(by_position) == len(records), "The layout leaves out a key that tells cells apart."
    main = {(row, at): x for (row, at, is_attached), x in by_position.items() if not is_attached}
    rows, columns = (_nested_order([position[axis] for position in main]) for axis in (0, 1))
    best = {column: _best(main, column, panel.best, decimals) for column in ("value", "published")}

    def entry(row: Key, at: Key) -> Entry:
        if (record := main.get((row, at))) is None:
            return Entry()
        attached = by_position.get((row, at, True))
        ours, published = (
            replace(_number(record, attached, name, decimals), is_best=(row, at) in best[name])
            for name in ("value", "published")
        )
        return Entry(
            ours if record.get("is_run", True) else Number(NOT_RUN),
            None if math.isnan(record["published"]) else published,
        )

    return Block(
        title,
        [label(key) for key in panel.rows],
        [tuple(map(label, column)) for column in columns],
        [(tuple(map(label, row)), [entry(row, at) for at in columns]) for row in rows],
    )


def _nested_order(keys: list[Key]) -> list[Key]:
    """Order distinct keys by first appearance, with those of one prefix side by side."""
    first_seen: dict[Key, int] = {}
    for key in keys:
        for length in range(1, len(key) + 1):
            first_seen.setdefault(key[:length], len(first_seen))
    return sorted(
        set(keys),
        key=lambda key: [(x == _AVERAGE, first_seen[key[: n + 1]]) for n, x in enumerate(key)],
    )


def _best(
    records: dict[tuple[Key, Key], _Record], column: str, within: str, decimals: int
) -> set[tuple[Key, Key]]:
    """Return the positions of the highest numbers, as printed, within each row or each column."""
    if not within:
        return set()
    axis = ("row", "column").index(within)
    values = {at: round(x[column], decimals) for at, x in records.items() if pd.notna(x[column])}
    highest: dict[Key, float] = {}
    for at, value in values.items():
        highest[at[axis]] = max(value, highest.get(at[axis], value))
    return {at for at, value in values.items() if value == highest[at[axis]]}


def _number(record: _Record, attached: _Record | None, column: str, decimals: int) -> Number:
    style = _style(record["statistic"], decimals)
    shown = Number(number(record[column], style), _attachment(attached, column, decimals))
    if column == "published" or math.isnan(record["value"]):
        return shown
    low, high = record["ci_low"], record["ci_high"]
    if record["statistic"] == "rank" and not math.isnan(low):  # Ties share a range of ranks.
        return Number("–".join(dict.fromkeys(number(each, style) for each in (low, high))))
    if pd.notna(spread := record.get(SEED_SPREAD, math.nan)):
        shown = replace(shown, attached=f" ± {number(spread, style)}")
    return replace(
        shown,
        interval="" if math.isnan(low) else f"[{number(low, style)}, {number(high, style)}]",
        is_loose=record["statistic"].startswith(_CORRELATIONS) and high - low > LOOSE_WIDTH,
    )


def _attachment(record: _Record | None, column: str, decimals: int) -> str:
    """Write a change in percent behind an arrow, and any other statistic as a spread."""
    if record is None or math.isnan(value := record[column]):
        return ""
    style = _style(record["statistic"], decimals)
    if not record["statistic"].startswith("pct_change"):
        return f" ± {number(value, style)}"
    arrow = "" if round(value, 1) == 0 else "↑" if value > 0 else "↓"
    return f" {arrow}{number(abs(value), style)}%"


def _style(statistic: str, decimals: int) -> str:
    fitting = (
        s for key, s in _FORMATS.items() if statistic.startswith(key) or statistic.endswith(key)
    )
    return next(fitting, f"z.{decimals}f")


def _notes(cells: pd.DataFrame, panel: Panel, block: Block) -> Iterator[str]:
    if SEED_SPREAD in cells:
        yield "Each number is the mean over the seeds, ± its standard deviation."
    if panel.best:
        yield f"The best of each {panel.best} is in bold."
    if any(entry.ours and entry.ours.text == NOT_RUN for entry in block.entries):
        yield "A dash marks what we didn't run."
    models = [name for name in cells.get("model", pd.Series()).unique() if name]
    if len(models) == 1 and "model" not in (*panel.rows, *panel.columns):
        yield f"Our model is {label(models[0])}."
    counts = cells[cells["dataset"] != _AVERAGE].groupby("dataset", sort=False)["n"]
    if (
        1 < len(counts) <= _MOST_COUNTS_LISTED
        and (counts.nunique() == 1).all()
        and counts.obj.nunique() > 1
    ):
        yield f"n: {', '.join(f'{label(str(name))} {n}' for name, n in counts.max().items())}."
    else:
        sizes = counts.obj if len(counts) else cells["n"][cells["statistic"] != "seconds"]
        fewest, most = sizes.min(), sizes.max()
        yield f"n = {most}." if fewest == most else f"n = {fewest} to {most}."
    remarks = cells.assign(note=cells["note"].str.split("; ")).explode("note")
    datasets = set(cells["dataset"]) - {_AVERAGE}
    for note, affected in remarks[remarks["note"] != ""].groupby("note"):
        names, text = affected["dataset"].unique(), str(note)
        if "dataset" in panel.where or (len(datasets) > 1 and datasets <= set(names)):
            yield f"{text[0].upper()}{text[1:]}."
        else:
            yield f"{listed(names)}: {text}."
