"""The artifacts that a config allows, with the input and output files of each."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from samscope.core.errors import InputError
from samscope.papers.artifacts import Chart, Gallery, Needs, Plot, Selection, Table
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.plan import Plan

_FILES = {
    Table: ("tables/{}.csv", "tables/{}.md", "tables/{}.tex"),
    Plot: ("figures/{}.png", "figures/{}.pdf", "tables/{}.csv"),
    Gallery: ("figures/{}.png", "figures/{}.pdf"),
}
_FILES[Chart] = (*_FILES[Table], *_FILES[Gallery])


class Targets:
    """The artifacts that a plan can build.

    `outputs` holds the rules' outputs, under the names by which artifacts ask for them.
    """

    def __init__(self, plan: Plan, outputs: Mapping[str, Any]) -> None:
        self._plan, self._config, self._outputs = plan, plan.config, outputs
        self._bundled = {str(plan.results / name) for name in plan.bundled}
        self.available = [target for target in ARTIFACTS if not self._obstacle(target)]
        self.with_claims = [target for target in self.available if ARTIFACTS[target].claims]

    @staticmethod
    def of_kind(kind: type) -> list[str]:
        return [target for target, artifact in ARTIFACTS.items() if type(artifact) is kind]

    def everything(self) -> list[str]:
        """List the files of every artifact that the config allows."""
        if not self.available:
            raise InputError(
                "limits: no data set has a role here, and there is no `prompting` section, "
                "so there is nothing to build. Give one a role, as in "
                "`limits: {models: [vit_b], instances: [mine]}`."
            )
        return self.files(*self.available)

    def of_paper(self, paper: str) -> list[str]:
        return [target for target in self.available if target.startswith(f"{paper}_")]

    def files(self, *targets: str) -> list[str]:
        """List the artifacts' own files, and the lists of what their data sets left out."""
        files = []
        for target in targets:
            files += self._skipped(target)
            files += [
                str(self._plan.results / each.format(target))
                for each in _FILES[type(ARTIFACTS[target])]
            ]
        return list(dict.fromkeys(files))

    def inputs(self, target: str) -> dict[str, list[str]]:
        """Return an artifact's input files by name, less any that its bundle lacks."""
        return self._available_files(self._needs(target).inputs(self._config))

    def claim_inputs(self, target: str) -> dict[str, list[str]]:
        """Return an artifact's input files, with those of its claims' controls."""
        return self.inputs(target) | self._available_files(
            self._needs(target).controls(self._config)
        )

    def beyond_bundle(self) -> list[str]:
        """Explain each table or plot that the config allows, but its bundle can't give."""
        return [
            f"{target} {self._obstacle(target)}."
            for target, artifact in ARTIFACTS.items()
            if not (isinstance(artifact, Gallery) or artifact.needs.missing(self._config))
            and target not in self.available
        ]

    def settings(self, target: str) -> dict[str, Any]:
        return self._needs(target).settings(self._config)

    def tidy_files(self, targets: Iterable[str]) -> list[str]:
        """List the files that these artifacts, and their claims, are made from."""
        inputs = (
            self.claim_inputs(each) if ARTIFACTS[each].claims else self.inputs(each)
            for each in targets
        )
        return list(dict.fromkeys(file for named in inputs for file in chain(*named.values())))

    def for_bundle(self) -> list[str]:
        """List the files that the tables and plots are made from."""
        return self._made_from(self._tables_and_plots())

    def finished(self) -> list[str]:
        """List the files behind each table and plot whose inputs have all been made."""
        if "keep_in" not in self._config:
            raise InputError("keep needs `keep_in` in the config, which names its bundle.")
        targets = [
            each
            for each in self._tables_and_plots()
            if all(map(os.path.exists, chain(*self.inputs(each).values())))
        ]
        if not targets:
            raise InputError(f"keep finds no finished table's inputs in {self._plan.results}.")
        return self._made_from(targets)

    def _tables_and_plots(self) -> list[str]:
        return [each for each in self.available if each not in self.of_kind(Gallery)]

    def _made_from(self, targets: list[str]) -> list[str]:
        return [*self.tidy_files(targets), *chain.from_iterable(map(self._skipped, targets))]

    def _needs(self, target: str) -> Needs:
        if obstacle := self._obstacle(target):
            raise InputError(f"{target} {obstacle}.")
        return ARTIFACTS[target].needs

    def _obstacle(self, target: str) -> str:
        """Say why an artifact can't be built, or return "" if it can."""
        artifact = ARTIFACTS[target]
        if missing := artifact.needs.missing(self._config):
            return f"needs {' and '.join(missing)} in the config"
        if not self._bundled:
            return ""
        if isinstance(artifact, Gallery):
            return "shows images, and a bundle holds none"
        wanted = self._wanted(artifact.needs.inputs(self._config))
        absent = [
            name for name, files in wanted.items() if files and self._bundled.isdisjoint(files)
        ]
        return f"needs {absent[0]}, which the bundle doesn't hold" if absent else ""

    def _available_files(self, selections: Mapping[str, Selection]) -> dict[str, list[str]]:
        return {
            name: [file for file in files if file in self._bundled or not self._bundled]
            for name, files in self._wanted(selections).items()
        }

    def _wanted(self, selections: Mapping[str, Selection]) -> dict[str, list[str]]:
        return {
            name: self._plan.shard_files(self._outputs[name], **selection)
            for name, selection in selections.items()
        }

    def _skipped(self, target: str) -> list[str]:
        return self._plan.skipped_files(self._needs(target).datasets(self._config))
