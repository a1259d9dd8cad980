"""The artifacts that a config allows, with the input and output files of each."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.papers.artifacts import Chart, Gallery, Needs, Selection, Table, published_file
from samscope.papers.leaderboard.inputs import Entries
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.plan import Plan


class Targets:
    """The artifacts that a plan can build.

    Each artifact's rule enters in `reads` the outputs of other rules that it is made from. Claims
    may also read the `controls`.
    """

    def __init__(self, plan: Plan, controls: Any) -> None:
        self._plan, self._config, self._controls = plan, plan.config, {"controls": controls}
        self._bundled = {str(plan.results / name) for name in plan.bundled}
        self.reads: dict[str, Mapping[str, Any]] = {}

    @cached_property
    def available(self) -> list[str]:
        return [target for target in ARTIFACTS if not self._obstacle(target)]

    @cached_property
    def with_claims(self) -> list[str]:
        return [target for target in self.available if ARTIFACTS[target].claims]

    def everything(self) -> list[str]:
        """List every artifact that the config allows."""
        if not self.available:
            raise InputError(
                "limits: no data set has a role here, and there is no `prompting` section, "
                "so there is nothing to build. Give one a role, as in "
                "`limits: {models: [vit_b], instances: [mine]}`."
            )
        return self.available

    def of_paper(self, paper: str) -> list[str]:
        return [target for target in self.available if target.startswith(f"{paper}_")]

    def inputs(self, target: str) -> dict[str, list[str]]:
        """Return an artifact's tidy tables by name, less any that its bundle lacks."""
        return self._held(self._files(self.reads[target], self._needs(target).inputs(self._config)))

    def rule_inputs(self, target: str) -> dict[str, list[str]]:
        """Return an artifact's tidy tables at each seed, and the paper's values if it has any."""
        published = published_file(target)
        inputs = self.inputs(target) | self._later_seeds(target)
        return inputs | ({"published": [str(published)]} if published else {})

    def claim_inputs(self, target: str) -> dict[str, list[str]]:
        """Return an artifact's tidy tables, with those of its claims' controls."""
        controls = self._files(self._controls, self._needs(target).controls(self._config))
        return self.inputs(target) | self._held(controls)

    def skipped(self, target: str) -> list[str]:
        """List the files that say what an artifact's data sets left out."""
        files = self._plan.skipped_files(self._needs(target).datasets(self._config))
        return self._held({"": files})[""]

    def beyond_bundle(self) -> list[str]:
        """Explain each table or plot that the config allows, but its bundle can't give."""
        return [
            f"{target} {self._obstacle(target)}."
            for target, artifact in ARTIFACTS.items()
            if not (isinstance(artifact, Gallery) or artifact.needs.missing(self._config))
            and target not in self.available
        ]

    def obstacles(self) -> dict[str, str]:
        """Say why each artifact that can't be built can't."""
        return {target: why for target in ARTIFACTS if (why := self._obstacle(target))}

    def scope(self, target: str) -> dict[str, Any]:
        """Return the data sets, models and roles that an artifact covers."""
        return self._needs(target).settings(self._config)

    def tidy_files(self, targets: Iterable[str]) -> list[str]:
        """List the files that these artifacts, and their claims, are made from."""
        inputs = (
            (self.claim_inputs(each) if ARTIFACTS[each].claims else self.inputs(each))
            | self._later_seeds(each)
            for each in targets
        )
        return list(dict.fromkeys(file for named in inputs for file in chain(*named.values())))

    def for_bundle(self, weights: list[str]) -> list[str]:
        """List the files that the tables and plots are made from, and these tuned weights."""
        return self._made_from(self._tables_and_plots()) + self._held({"": weights})[""]

    def finished(self) -> list[str]:
        """List the files behind each table and plot whose inputs have all been made."""
        if "keep_in" not in self._config:
            raise InputError("keep needs `keep_in` in the config, which names its bundle.")
        targets = [
            each
            for each in self._tables_and_plots()
            if all(map(os.path.exists, chain(*self.rule_inputs(each).values())))
        ]
        if not targets:
            raise InputError(f"keep finds no finished table's inputs in {self._plan.results}.")
        return self._made_from(targets)

    def _later_seeds(self, target: str) -> dict[str, list[str]]:
        """Return the later seeds' files of a table. A figure shows the first seed alone."""
        artifact = ARTIFACTS[target]
        if not isinstance(artifact, Table | Chart) or isinstance(artifact.needs, Entries):
            return {}
        files = self._plan.of_later_seeds(list(chain(*self.inputs(target).values())))
        return self._held({"later_seeds": files}) if files else {}

    def _tables_and_plots(self) -> list[str]:
        return [each for each in self.available if not isinstance(ARTIFACTS[each], Gallery)]

    def _made_from(self, targets: list[str]) -> list[str]:
        datasets = [name for each in targets for name in self._needs(each).datasets(self._config)]
        records = self._plan.skipped_files(datasets) + self._plan.checksum_files(datasets)
        return self.tidy_files(targets) + self._held({"": records})[""]

    def _needs(self, target: str) -> Needs:
        if obstacle := self._obstacle(target):
            raise InputError(f"{target} {obstacle}.")
        return ARTIFACTS[target].needs

    def _obstacle(self, target: str) -> str:
        """Say why an artifact can't be built, or return "" if it can."""
        artifact = ARTIFACTS[target]
        if missing := artifact.needs.missing(self._config):
            return f"needs {' and '.join(missing)} in the config"
        if isinstance(artifact, Gallery) and self._bundled:
            return "shows images, and a bundle holds none"
        if not (self._bundled or (isinstance(artifact, Gallery) and self._plan.baselines)):
            return ""
        wanted = self._files(self.reads[target], artifact.needs.inputs(self._config))
        if not self._bundled:
            taken = self._plan.results / "baselines"
            is_borrowed = any(Path(x).is_relative_to(taken) for x in chain(*wanted.values()))
            return "needs a model of your own first in limits.models" * is_borrowed
        absent = [
            name for name, files in wanted.items() if files and self._bundled.isdisjoint(files)
        ]
        return f"needs {absent[0]}, which the bundle doesn't hold" if absent else ""

    def _held(self, named: Mapping[str, list[str]]) -> dict[str, list[str]]:
        return {
            name: [file for file in files if file in self._bundled or not self._bundled]
            for name, files in named.items()
        }

    def _files(
        self, outputs: Mapping[str, Any], selections: Mapping[str, Selection]
    ) -> dict[str, list[str]]:
        return {
            name: self._plan.table_files(name, outputs[name], **selection)
            for name, selection in selections.items()
            if selection["datasets"] and selection.get("models") != []
        }
