"""The Prompting paper's sources of prompts, and what each of its artifacts is made from."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from samscope.core.lazy import Lazy
from samscope.methods.registry import FEEDBACK, STRATEGIES
from samscope.papers.artifacts import Config, Selection

HUMAN = "human"
# In the order of the paper's columns. Only these are averaged and set beside its numbers.
PAPER_STRATEGIES = ("random", "saliency", "kmedoids", "entropy", "max_distance", "shi_tomasi")


def references(config: Config) -> dict[str, str]:
    """Each data set's source of clicks: people if it has their logs, else the simulated one."""
    return {
        name: HUMAN if config["datasets"][name]["kind"] == "pointprompt" else FEEDBACK
        for name in config.get("prompting", {}).get("datasets", [])
    }


def prompt_sources(config: Config) -> list[str]:
    return [*sorted(set(references(config).values())), *STRATEGIES] if "prompting" in config else []


@dataclass(frozen=True)
class Inputs:
    """These intermediate tables, of every data set.

    A gallery `shows` one data set: the one so named if the config has it, and else the first.
    """

    names: str
    shows: str | None = None

    results: ClassVar[Lazy] = Lazy("samscope.papers.prompting.results:Results")

    def missing(self, config: Config) -> list[str]:
        return [] if "prompting" in config else ["a `prompting` section"]

    def datasets(self, config: Config) -> list[str]:
        names = list(references(config))
        if self.shows is None:
            return names
        return [self.shows] if self.shows in names else names[:1]

    def inputs(self, config: Config) -> dict[str, Selection]:
        selection = {"datasets": self.datasets(config), "sources": prompt_sources(config)}
        return dict.fromkeys(self.names.split(), selection)

    def controls(self, config: Config) -> dict[str, Selection]:
        return {}

    def settings(self, config: Config) -> dict[str, Any]:
        return {"references": {name: references(config)[name] for name in self.datasets(config)}}


@dataclass(frozen=True)
class Apart(Inputs):
    """A data set outside the paper's benchmark, which the config names under `key`."""

    key: str = field(kw_only=True)

    def missing(self, config: Config) -> list[str]:
        return [] if self.key in config.get("prompting", {}) else [f"prompting.{self.key}"]

    def datasets(self, config: Config) -> list[str]:
        return [config["prompting"][self.key]]

    def settings(self, config: Config) -> dict[str, Any]:
        return {"references": {}}
