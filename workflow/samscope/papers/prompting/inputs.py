"""The Prompting paper's sources of prompts, and what each of its artifacts is made from."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from samscope.core.lazy import Lazy
from samscope.methods.registry import FEEDBACK, STRATEGIES
from samscope.papers.artifacts import PUBLISHED, Config, Selection, stands_for

HUMAN = "human"
# In the order of the paper's columns. Only these are averaged and set beside its numbers.
PAPER_STRATEGIES = ("random", "saliency", "kmedoids", "entropy", "max_distance", "shi_tomasi")
# Saliency has a stand-in even in the paper's config, so one average leaves it out.
AVERAGES = {
    "automated": PAPER_STRATEGIES,
    "without_saliency": tuple(name for name in PAPER_STRATEGIES if name != "saliency"),
}
# The ways to choose one of SAM's masks, starting with the one that the paper scores.
MASKS = ("first", "confident", "single", "oracle")
_LARGEST_DEFAULT_BUDGET = 10
# The click benchmark counts the clicks to each of these IoUs, and gives the IoU after five clicks.
GOALS = {"clicks_85": 0.85, "clicks_90": 0.9, "clicks_95": 0.95}
SCORED_AFTER = 5
# The stand-in for the authors' counts of objects.
GUESSED_COUNTS = "components counted as objects"


def references(config: Config) -> dict[str, str]:
    """Return each data set's source of clicks: people if it has their logs, else the simulator."""
    return {
        name: HUMAN if config["datasets"][name]["kind"] == "pointprompt" else FEEDBACK
        for name in config.get("prompting", {}).get("datasets", [])
    }


def published_counts() -> dict[str, list[int]]:
    """Return the annotators' mean numbers of points of each kind, for each row of the paper."""
    with (PUBLISHED / "prompting_point_counts.csv").open() as file:
        _, *rows = csv.reader(file)
    return {name: list(map(int, counts)) for name, *counts in rows}


def published_rows(config: Config) -> dict[str, str]:
    """Return the row of the paper's tables for each data set that is one, or stands for one."""
    others, known = stands_for(config), published_counts()
    rows = {
        name: config["datasets"][name]["subset"] if clicks == HUMAN else others.get(name, "")
        for name, clicks in references(config).items()
    }
    return {name: row for name, row in rows.items() if row in known}


def averages_of(strategies: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the averages that these strategies allow. With no saliency, that is only one."""
    present = set(strategies)
    return {name: members for name, members in AVERAGES.items() if present >= set(members)}


def prompt_sources(config: Config) -> list[str]:
    """Return every source of prompts that the config has: its clicks, and the strategies."""
    if (section := config.get("prompting")) is None:
        return []
    has_network = "saliency_network" in section
    papers = [name for name, each in STRATEGIES.items() if has_network or not each.needs_saliency]
    return [*sorted(set(references(config).values())), *papers, *section.get("strategies", {})]


def budget_splits(config: Config) -> list[tuple[int, int]]:
    """Return each (inclusion, exclusion) pair of counts that a strategy tries for its budgets."""
    settings = config["prompting"]["budgets"]
    most = min(config["prompting"]["feedback_clicks"], _LARGEST_DEFAULT_BUDGET)
    exclusions = {
        (points, int(share * points))
        for points in settings.get("points", range(1, most + 1))
        for share in settings["exclusion_shares"]
    }
    return [(points - exclusion, exclusion) for points, exclusion in sorted(exclusions)]


@dataclass(frozen=True)
class Inputs:
    """The intermediate tables that an artifact needs of every data set, as `names`.

    A gallery `shows` one data set: the one so named if the config has it, and else the first.
    """

    names: str
    shows: str | None = None

    results: ClassVar[Lazy] = Lazy("samscope.papers.prompting.trials:Results")

    def missing(self, config: Config) -> list[str]:
        return [] if "prompting" in config else ["a `prompting` section"]

    def datasets(self, config: Config) -> list[str]:
        names = list(references(config))
        if self.shows is None:
            return names
        return [self.shows] if self.shows in names else names[:1]

    def inputs(self, config: Config) -> dict[str, Selection]:
        selection = {"datasets": self.datasets(config), "source": prompt_sources(config)}
        return dict.fromkeys(self.names.split(), selection)

    def controls(self, config: Config) -> dict[str, Selection]:
        return {}

    def settings(self, config: Config) -> dict[str, Any]:
        return {
            "references": {name: references(config)[name] for name in self.datasets(config)},
            "reported_step": config["prompting"]["reported_step"],
        }


@dataclass(frozen=True)
class EqualBudgets(Inputs):
    """The tables of a comparison in which the clicker must reach the strategies' largest budget."""

    def missing(self, config: Config) -> list[str]:
        if missing := super().missing(config):
            return missing
        most = max(map(sum, budget_splits(config)))
        is_short = config["prompting"]["feedback_clicks"] < most
        return [f"prompting.feedback_clicks of at least {most}"] if is_short else []


@dataclass(frozen=True)
class BesidePublished(Inputs):
    """The tables of the data sets that have a row in the paper, scored with the paper's model."""

    def missing(self, config: Config) -> list[str]:
        if missing := super().missing(config):
            return missing
        needs = {
            "prompting.model: vit_h": config["prompting"]["model"] == "vit_h",
            "a data set that is PointPrompt's or `stands_for` one": published_rows(config),
        }
        return [words for words, is_met in needs.items() if not is_met]

    def settings(self, config: Config) -> dict[str, Any]:
        return super().settings(config) | {"published_rows": published_rows(config)}


@dataclass(frozen=True)
class ExtraDataset(Inputs):
    """The tables of a data set outside the benchmark, which the config names under `key`."""

    key: str = field(kw_only=True)

    def missing(self, config: Config) -> list[str]:
        return [] if self.key in config.get("prompting", {}) else [f"prompting.{self.key}"]

    def datasets(self, config: Config) -> list[str]:
        return [config["prompting"][self.key]]

    def settings(self, config: Config) -> dict[str, Any]:
        return {"references": {}}
