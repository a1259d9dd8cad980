"""Inputs and settings for the rules of the Prompting benchmark."""

from collections.abc import Callable
from typing import Any

from samscope.core.user_code import code_state
from samscope.methods.registry import FEEDBACK
from samscope.papers.prompting.inputs import (
    HUMAN,
    budget_splits,
    prompt_sources,
    published_counts,
    published_rows,
    references,
)
from samscope.pipeline.plan import Plan

_USUAL_START = [5, 2]


class PromptingPlan:
    """The functions of a job's wildcards that prompting.smk takes as inputs and params."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.config = plan.config.get("prompting", {})
        self.references, self.sources = references(plan.config), prompt_sources(plan.config)
        self.sampling = {
            "per_image": self.config.get("objects_per_image"),
            "seed": plan.config["seed"],
        }

    def setting(self, key: str) -> Callable[[Any], Any]:
        """Return a param that holds one key of the `prompting` section."""
        return lambda wildcards: self.config[key]

    def model_file(self, pattern: Any, key: str) -> list[str]:
        """Return an input: the file of the model that the section names under `key`, if any."""
        return [str(pattern).format(model=self.config[key])] if key in self.config else []

    def code_state(self, wildcards: Any) -> list[str]:
        """Return texts that change when the files of the user's strategies do."""
        return list(map(code_state, self._plan.strategies.values()))

    def shard_file(self, pattern: Any, experiment: str) -> Callable[[Any], str]:
        """Return an input: the file of an experiment's model, for the job's own shard."""
        return lambda wildcards: str(pattern).format(
            model=self.config["model_for"].get(experiment, self.config["model"]), **wildcards
        )

    def files(self, patterns: Any) -> Callable[[Any], list[str]]:
        """Return an input: the files of the job's data set, or of all that have its source."""

        def of_job(wildcards: Any) -> list[str]:
            datasets = [
                dataset
                for dataset, clicks in self.references.items()
                if dataset == wildcards.get("dataset")
                or wildcards.get("source") in {clicks, *set(self.sources) - {HUMAN, FEEDBACK}}
            ]
            return self._plan.shard_files(patterns, datasets, [self.config["model"]])

        return of_job

    def reference(self, wildcards: Any) -> str:
        """Return the source of the data set's clicks."""
        return self.references[wildcards.dataset]

    def subset(self, wildcards: Any) -> str | None:
        """Return the data set's name in PointPrompt, if it is from there."""
        is_logged = self.reference(wildcards) == HUMAN
        return self._plan.datasets[wildcards.dataset]["subset"] if is_logged else None

    def start(self, wildcards: Any) -> list[int]:
        """Return the counts that the search starts from: the authors' own, for their data sets."""
        row = published_rows(self._plan.config).get(wildcards.dataset)
        return published_counts()[row] if row else _USUAL_START

    def splits(self, wildcards: Any) -> list[tuple[int, int]]:
        """Return the counts of inclusion and exclusion points that the budgets try."""
        return budget_splits(self._plan.config)

    def object_counts(self, wildcards: Any) -> list[str]:
        """Return the authors' file of object counts, if the job's data set uses one.

        A missing file is no input, so that the plan is made and can list all that is missing.
        """
        path = self._plan.object_counts
        return [str(path)] if path and path.is_file() and self.subset(wildcards) else []
