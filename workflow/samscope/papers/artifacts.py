"""The kinds of artifact, and what any of them can say about its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeAlias

from samscope.core.lazy import Lazy
from samscope.core.paths import PROJECT
from samscope.render.labels import Layout

Config: TypeAlias = Mapping[str, Any]
# Which files of an intermediate table: those of these `datasets`, `models` and other wildcards.
Selection: TypeAlias = Mapping[str, Sequence[str]]

PUBLISHED = PROJECT / "resources/published"


class Needs(Protocol):
    """What an artifact is made from, under a given config."""

    # Makes what the artifact's functions take, from its `settings` and its `inputs`' files.
    results: ClassVar[Lazy]

    def missing(self, config: Config) -> list[str]:
        """List the keys that the config lacks for this artifact."""

    def datasets(self, config: Config) -> list[str]: ...

    def inputs(self, config: Config) -> dict[str, Selection]: ...

    def controls(self, config: Config) -> dict[str, Selection]:
        """Return the inputs that only its claims read. They do without any that a bundle lacks."""

    def settings(self, config: Config) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Artifact:
    """A table or figure that the workflow can build.

    `about` is its line in the list of targets and in the report, and begins a figure's caption.
    `claims(results, table, bootstrap)` yields the scorecard's claims that rest on it.
    """

    about: str
    needs: Needs
    claims: Lazy | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Table(Artifact):
    """A table. Its rule names the `query(results, bootstrap)` that yields its cells.

    The cells are set beside the published ones by every key but the `unmatched`.
    """

    layout: Layout
    unmatched: Sequence[str] = ()


@dataclass(frozen=True)
class Plot(Artifact):
    """A plot. Its rule names a `query(results, bootstrap)`, and what draws its DataFrame."""


@dataclass(frozen=True)
class Chart(Plot):
    """A plot whose numbers are also laid out as a table."""

    layout: Layout


@dataclass(frozen=True)
class Gallery(Artifact):
    """A figure of example images. Its rule names the function that draws it from the results."""


def published_file(target: str) -> Path | None:
    """Return the file of the paper's own values, which only a numbered table has."""
    files = {path.stem.replace("table0", "table"): path for path in PUBLISHED.glob("*_table*.csv")}
    return files.get(target)


def stands_for(config: Config) -> dict[str, str]:
    """Return the paper's data set for each of the config's that says it stands for one."""
    datasets = config["datasets"].items()
    return {name: each["stands_for"] for name, each in datasets if "stands_for" in each}
