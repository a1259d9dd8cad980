"""A result table's cells, and the published values that stand beside them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from samscope.core.stand_ins import merge_stand_ins
from samscope.stats.estimates import Estimate

VALUE_COLUMNS = ["value", "ci_low", "ci_high", "n", "published", "stand_ins", "note"]

Cell: TypeAlias = dict[str, Any]


def cell(estimate: Estimate, rows: pd.DataFrame, **keys: Any) -> Cell:
    """Make a table cell from an estimate, the rows that it was made from, and its key columns."""
    return {**keys, **asdict(estimate), "stand_ins": merge_stand_ins(rows["stand_ins"])}


def to_table(
    cells: Iterable[Cell], published: Path | None = None, ignored: Sequence[str] = ()
) -> pd.DataFrame:
    """Tabulate cells as key columns of text and then values, beside any `published` values."""
    table = pd.DataFrame([_with_text_keys(cell) for cell in cells])
    if published is None:
        keys = [column for column in table if column not in VALUE_COLUMNS]
        return table.reindex(columns=[*keys, *VALUE_COLUMNS])
    paper = pd.read_csv(published, dtype=str, keep_default_na=False)
    paper["published"] = paper.pop("value").astype(float)
    keys = list(paper.columns.drop("published"))
    table[[key for key in keys if key not in table]] = ""
    joined = table.merge(paper.drop(columns=list(ignored)), how="left", validate="many_to_one")
    return joined[[*keys, *VALUE_COLUMNS]]


def read_cells(csv: Path) -> pd.DataFrame:
    """Read a result table. Only an empty number is NaN, so a data set named NA stays text."""
    numbers = {name: [""] for name in ("value", "ci_low", "ci_high", "published")}
    return pd.read_csv(csv, keep_default_na=False, na_values=numbers, dtype={"dataset": str})


def _with_text_keys(cell: Mapping[str, Any]) -> Cell:
    return {
        name: value if name in VALUE_COLUMNS else "" if value is None else str(value)
        for name, value in cell.items()
    }
