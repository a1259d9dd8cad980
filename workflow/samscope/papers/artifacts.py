"""The kinds of artifact, and what any of them can say about its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias

from samscope.core.lazy import Lazy
from samscope.core.paths import PROJECT
from samscope.render.layout import Layout

Config: TypeAlias = Mapping[str, Any]
# Which files of an intermediate table: those of these `datasets`, `models` and `sources`.
Selection: TypeAlias = Mapping[str, Sequence[str]]

PUBLISHED = PROJECT / "resources/published"


class Needs(Protocol):
    """What an artifact is made from, under a given config."""

    # Makes what the artifact's functions take, from its `settings` and its `inputs`' files.
    results: ClassVar[Lazy]

    def missing(self, config: Config) -> list[str]:
        """The keys that the config would need for it."""

    def datasets(self, config: Config) -> list[str]: ...

    def inputs(self, config: Config) -> dict[str, Selection]: ...

    def controls(self, config: Config) -> dict[str, Selection]:
        """More inputs for its claims, which do without them if a bundle has none."""

    def settings(self, config: Config) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Artifact:
    """`about` is its line in the list of targets and in Snakemake's report.

    `claims(results, table, bootstrap)` yields the scorecard's claims that rest on it.
    """

    about: str
    needs: Needs
    claims: Lazy | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Table(Artifact):
    """`query(results, bootstrap)` yields its cells.

    They are set beside the published ones by every key but the `unmatched`.
    """

    query: Lazy
    layout: Layout
    unmatched: Sequence[str] = ()


@dataclass(frozen=True)
class Plot(Artifact):
    """`query(results, bootstrap)` gives a DataFrame, and `draw` makes a `Drawing` of that."""

    query: Lazy
    draw: Lazy


@dataclass(frozen=True)
class Chart(Plot):
    """A plot whose numbers are also laid out as a table."""

    layout: Layout


@dataclass(frozen=True)
class Gallery(Artifact):
    """`draw(results)` gives a `Drawing` of example images."""

    draw: Lazy


def published_file(target: str) -> Path | None:
    """Only a numbered table has one."""
    files = {path.stem.replace("table0", "table"): path for path in PUBLISHED.glob("*_table*.csv")}
    return files.get(target)
