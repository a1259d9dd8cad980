"""What the leaderboard's artifacts are made from."""

from dataclasses import dataclass
from typing import Any, ClassVar

from samscope.core.lazy import Lazy
from samscope.papers.artifacts import Config, Selection

CLICK_COUNT = 3


@dataclass(frozen=True)
class Entries:
    """Each model's scores on the suite and its time, or its scores on the `real` sets too."""

    real: bool = False

    results: ClassVar[Lazy] = Lazy("samscope.papers.leaderboard.results:Results")

    def missing(self, config: Config) -> list[str]:
        if "leaderboard" not in config:
            return ["a `leaderboard` section"]
        return ["leaderboard.real"] * (self.real and not config["leaderboard"].get("real"))

    def datasets(self, config: Config) -> list[str]:
        section = config["leaderboard"]
        return [section["suite"], *(section["real"] if self.real else ())]

    def inputs(self, config: Config) -> dict[str, Selection]:
        selection = {"datasets": self.datasets(config), "models": self._models(config)}
        return dict.fromkeys(["entries"] if self.real else ["entries", "times"], selection)

    def controls(self, config: Config) -> dict[str, Selection]:
        return {}

    def settings(self, config: Config) -> dict[str, Any]:
        section = config["leaderboard"]
        return {
            "suite": section["suite"],
            "models": self._models(config),
            "baselines": _baselines(config, section["suite"]),
            "real": section["real"] if self.real else {},
        }

    def _models(self, config: Config) -> list[str]:
        """List the baselines that have results on every data set, and then the config's models."""
        first, *others = (_baselines(config, name) for name in self.datasets(config))
        complete = [name for name in first if all(name in each for each in others)]
        return list(dict.fromkeys([*complete, *config["leaderboard"]["models"]]))


def _baselines(config: Config, dataset: str) -> list[str]:
    return list(config["borrowed"].get("entries", {}).get(dataset, []))
