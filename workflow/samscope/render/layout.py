"""How a table is laid out for reading."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Panel:
    """A grid that shows some of a table's statistics, in the table's layout or in its own."""

    title: str
    statistics: Sequence[str]
    rows: Sequence[str] = ()
    columns: Sequence[str] = ()


@dataclass(frozen=True)
class Layout:
    """A table's caption, and the key columns whose values make its `rows` and `columns`."""

    caption: str
    rows: Sequence[str]
    columns: Sequence[str]
    panels: Sequence[Panel] = ()
    decimals: int = 2
