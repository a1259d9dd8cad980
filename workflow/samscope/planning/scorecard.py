"""What the scorecard is made from: whichever of the papers' results the config allows."""

from itertools import chain
from typing import Any

from samscope.planning.limits import LimitsPlan
from samscope.planning.plan import Plan
from samscope.planning.project import PROJECT
from samscope.planning.prompting import PromptingPlan

_LIMITS = ("table1", "table2", "table3", "table11", "figure8")
_PROMPTING = ("table1", "table2", "table3", "table4", "figure4")


class ScorecardPlan:
    def __init__(self, plan: Plan, limits: LimitsPlan, prompting: PromptingPlan) -> None:
        self._limits = limits
        self._limits_names = [name for name in _LIMITS if name in limits.available()]
        self.prompting_tables = [
            str(plan.results / f"tables/prompting_{name}.csv")
            for name in _PROMPTING
            if name in prompting.available()
        ]
        self.has_claims = bool(self._limits_names or self.prompting_tables)
        self.published = sorted((PROJECT / "resources/published").glob("*_table*.csv"))

    def limits_results(self, rules: Any) -> dict[str, dict[str, Any]]:
        """The fields of a `Results`, for each artifact that carries a claim."""
        limits = self._limits
        return {name: limits.cast(name) | limits.inputs(name, rules) for name in self._limits_names}

    def tidy_files(self, rules: Any) -> list[str]:
        inputs = (self._limits.inputs(name, rules).values() for name in self._limits_names)
        return list(dict.fromkeys(chain.from_iterable(chain.from_iterable(inputs))))

    def transfers(self, rules: Any) -> list[str]:
        return self._limits.transfers("figure8", rules) if "figure8" in self._limits_names else []
