"""What each artifact of the Prompting paper is made from."""

import csv
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

from samscope.errors import InputError
from samscope.planning.plan import Plan, artifact_files
from samscope.planning.project import PROJECT
from samscope.prompting.design import FEEDBACK, HUMAN, STRATEGIES

FORMS = {
    "table1": "table",
    "table2": "table",
    "table3": "table",
    "table4": "table",
    "counts": "table",
    "corrections": "table",
    "figure2": "gallery",
    "figure4": "plot",
    "figure5": "gallery",
}
_USUAL_START = [5, 2]


class PromptingPlan:
    """Its methods that take `wildcards` are inputs and settings of the rules."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.config = plan.config.get("prompting", {})
        self.datasets: list[str] = self.config.get("datasets", [])
        self.logged = [name for name in self.datasets if name in plan.of_kind("pointprompt")]
        self.references = {
            name: HUMAN if name in self.logged else FEEDBACK for name in self.datasets
        }
        self.sources = [*sorted(set(self.references.values())), *STRATEGIES]
        self.subjects = {
            "per_image": self.config.get("objects_per_image"),
            "seed": plan.config["seed"],
        }

    @staticmethod
    def names(form: str) -> list[str]:
        return [name for name, its_form in FORMS.items() if its_form == form]

    def available(self) -> list[str]:
        return [name for name, form in FORMS.items() if self.config and self._plan.can_draw(form)]

    def files(self, name: str) -> list[str]:
        if not self.config:
            raise InputError(f"prompting_{name} needs a `prompting` section in the config.")
        return artifact_files(self._plan, f"prompting_{name}", FORMS[name], self._shown(name))

    def setting(self, key: str) -> Callable[[Any], Any]:
        return lambda wildcards: self.config[key]

    def model_file(self, pattern: Any, key: str) -> Callable[[Any], str]:
        return lambda wildcards: str(pattern).format(model=self.config[key])

    def datasets_of(self, wildcards: Any) -> list[str]:
        """Of a job for one data set, one source of prompts or one artifact."""
        if "dataset" in (named := dict(wildcards.items())):
            return [named["dataset"]]
        if "source" in named:
            source = named["source"]
            return [d for d in self.datasets if source in (self.references[d], *STRATEGIES)]
        return self._shown(named["name"])

    def shards(self, pattern: Any) -> Callable[[Any], list[str]]:
        return lambda wildcards: self._plan.shard_files(
            pattern, self.datasets_of(wildcards), [self.config["model"]]
        )

    def per_dataset(self, *patterns: Any) -> Callable[[Any], list[str]]:
        return lambda wildcards: [
            str(pattern).format(dataset=dataset)
            for pattern in patterns
            for dataset in self.datasets_of(wildcards)
        ]

    def table_inputs(self, wildcards: Any, rules: Any) -> dict[str, list[str]]:
        name, searched = wildcards.name, rules.search_points.output
        trials = self.per_dataset(rules.score_clicks.output, searched.trials)(wildcards)
        tuned = str(rules.finetune_prompt_encoder.output.scores)
        published = str(PROJECT / f"resources/published/prompting_{name}.csv")
        return {
            "trials": trials if name != "corrections" else [],
            "tuned": [tuned.format(source=s) for s in self.sources] if name == "table4" else [],
            "searches": self.per_dataset(searched.search)(wildcards) if name == "counts" else [],
            "quirks": self.per_dataset(rules.measure_quirks.output)(wildcards)
            if name == "corrections"
            else [],
            "published": [published] if name.startswith("table") else [],
        }

    def tidy_files(self, rules: Any) -> list[str]:
        """All that the tables and plots are made from, and the fine-tuned weights."""
        if not self.config:
            return []
        outputs = [rules.score_clicks, rules.search_points, rules.measure_quirks]
        outputs += [rules.describe_prompts, rules.finetune_prompt_encoder]
        files = [
            str(pattern).format(dataset=dataset, source=source)
            for rule in outputs
            for pattern, dataset, source in product(rule.output, self.datasets, self.sources)
        ]
        return [*dict.fromkeys(files), *self._plan.skipped_files(self.datasets)]

    def references_of(self, wildcards: Any) -> dict[str, str]:
        return {dataset: self.references[dataset] for dataset in self.datasets_of(wildcards)}

    def reference(self, wildcards: Any) -> str:
        return self.references[wildcards.dataset]

    def subset(self, wildcards: Any) -> str | None:
        """Its name in PointPrompt, if it is from there."""
        dataset = wildcards.dataset
        return self._plan.datasets[dataset]["subset"] if dataset in self.logged else None

    def start(self, wildcards: Any) -> list[int]:
        """The counts that the search starts from: the authors' own, for their data sets."""
        with (PROJECT / "resources/published/prompting_point_counts.csv").open() as file:
            pairs = {name: counts for name, *counts in csv.reader(file)}
        return [int(count) for count in pairs.get(self.subset(wildcards) or "", _USUAL_START)]

    def object_counts(self, wildcards: Any) -> list[str]:
        if "object_counts" not in self.config or not self.subset(wildcards):
            return []
        root = Path(self._plan.config["data_dir"]).expanduser()
        if not (path := root / Path(self.config["object_counts"]).expanduser()).is_file():
            raise InputError(f"prompting.object_counts: {path} is not a file.")
        return [str(path)]

    def _shown(self, name: str) -> list[str]:
        """A gallery shows one data set. The paper's Figure 5 shows the salt dome."""
        if FORMS[name] != "gallery":
            return self.datasets
        return (
            ["salt_dome"]
            if name == "figure5" and "salt_dome" in self.datasets
            else self.datasets[:1]
        )
