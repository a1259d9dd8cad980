"""What each artifact of the Limits paper is made from, so that a target plans nothing more."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

from samscope.errors import InputError
from samscope.planning.plan import Plan, artifact_files, as_list
from samscope.planning.project import PROJECT

# The kind of data set that plays each role in the paper.
_PAPER_KINDS = {
    "synthetic": "synthetic_trees",
    "detailed": "dis",
    "instances": "ishape",
    "low_contrast": "plittersdorf",
    "search": "dis",
    "styled": "styled_objects",
}


@dataclass(frozen=True)
class Artifact:
    form: Literal["table", "plot", "gallery"]
    roles: str
    models: Literal["all", "first", "none"] = "all"
    textures: bool = False
    votes: bool = True
    needs_every_role: bool = False


ARTIFACTS = {
    "table1": Artifact("table", "synthetic"),
    "table2": Artifact("table", "detailed instances"),
    "table3": Artifact("table", "instances low_contrast", textures=True),
    "table4": Artifact("table", "synthetic"),
    "table5": Artifact("table", "synthetic"),
    "table6": Artifact("table", "detailed"),
    "table7": Artifact("table", "instances"),
    "table8": Artifact("table", "detailed"),
    "table9": Artifact("table", "instances"),
    "table10": Artifact("table", "instances low_contrast", textures=True),
    "table11": Artifact("table", "synthetic detailed instances", models="none"),
    "search": Artifact("table", "search", models="first"),
    "retina_roads": Artifact("table", "synthetic"),
    "oversegmentation": Artifact("table", "synthetic detailed instances"),
    "mask_choice": Artifact("table", "synthetic detailed instances low_contrast", votes=False),
    "figure1": Artifact("gallery", "detailed instances", "first", True, needs_every_role=True),
    "figure2": Artifact("gallery", "sources", models="none"),
    "figure3": Artifact("gallery", "synthetic", models="first"),
    "figure4": Artifact("plot", "synthetic"),
    "figure5": Artifact("plot", "detailed instances"),
    "figure6": Artifact("gallery", "styled", models="none"),
    "figure7": Artifact("gallery", "styled", models="none"),
    "figure8": Artifact("plot", "styled", textures=True),
    "figure9": Artifact("gallery", "low_contrast instances", models="none", textures=True),
    "figure10": Artifact("plot", "instances low_contrast", textures=True),
    "figure11": Artifact("gallery", "styled", models="none"),
    "figure12": Artifact("gallery", "synthetic", models="none"),
    "figure13": Artifact("plot", "synthetic detailed instances", models="none"),
}


class LimitsPlan:
    """Its methods take an artifact's name, which is its target without `limits_`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._config = plan.config.get("limits", {})
        self._roles = {role: as_list(self._config.get(role, [])) for role in _PAPER_KINDS}
        for role in ("synthetic", "styled"):
            for name in set(self._roles[role]) - set(plan.of_kind(_PAPER_KINDS[role])):
                raise InputError(f"limits.{role}: {name!r} isn't of kind {_PAPER_KINDS[role]}.")
        self._roles["sources"] = [
            source for name in self._roles["synthetic"] for source in plan.parents(name, "masks")
        ]

    @staticmethod
    def names(form: str, styled: bool = False) -> list[str]:
        return [
            name
            for name, artifact in ARTIFACTS.items()
            if artifact.form == form and (artifact.roles == "styled") == styled
        ]

    def available(self) -> list[str]:
        """The artifacts that the config has the data sets and networks for."""
        return [
            name
            for name, artifact in ARTIFACTS.items()
            if not self._missing_keys(name) and self._plan.can_draw(artifact.form)
        ]

    def files(self, name: str) -> list[str]:
        return artifact_files(
            self._plan, f"limits_{name}", ARTIFACTS[name].form, self.datasets(name)
        )

    def roles(self, name: str) -> dict[str, list[str]]:
        if missing := self._missing_keys(name):
            raise InputError(f"limits_{name} needs {' and '.join(missing)} in the config.")
        return {
            role: self._roles[role] for role in ARTIFACTS[name].roles.split() if self._roles[role]
        }

    def datasets(self, name: str) -> list[str]:
        return list(dict.fromkeys(d for datasets in self.roles(name).values() for d in datasets))

    def shards_of(self, pattern: Any) -> Callable[[Any], list[str]]:
        """An input: a rule's output for every shard of the artifact's data sets."""
        return lambda wildcards: self._plan.shard_files(pattern, self.datasets(wildcards.name))

    def models(self, name: str) -> list[str]:
        count = {"all": None, "first": 1, "none": 0}[ARTIFACTS[name].models]
        return list(self._config["models"][:count])

    def cast(self, name: str) -> dict[str, Any]:
        """The settings of a `Results`."""
        roles = self.roles(name)
        miscast = [
            dataset
            for role in roles.keys() & _PAPER_KINDS.keys()
            for dataset in roles[role]
            if self._plan.datasets[dataset]["kind"] != _PAPER_KINDS[role]
        ]
        return {"roles": roles, "models": self.models(name), "miscast": sorted(miscast)}

    def inputs(self, name: str, rules: Any) -> dict[str, list[str]]:
        """The tidy tables of a `Results`."""
        artifact, datasets, models = ARTIFACTS[name], self.datasets(name), self.models(name)
        voted = self.roles(name).get("synthetic", []) if artifact.votes else []
        unvoted = [dataset for dataset in datasets if dataset not in voted]
        files = self._plan.shard_files
        return {
            "shapes": files(rules.measure_shapes.output, datasets),
            "textures": files(rules.measure_textures.output, datasets if artifact.textures else []),
            "scores": files(rules.score_prompts.output, unvoted, models),
            "votes": files(rules.vote_masks.output, voted, models),
        }

    def transfers(self, name: str, rules: Any) -> list[str]:
        styled = self.roles(name).get("styled", [])
        return self._plan.shard_files(rules.transfer_style.output.transfers, styled)

    def tidy_files(self, rules: Any) -> list[str]:
        """All that the tables and plots are made from."""
        files: list[str] = []
        for name in self.available():
            if ARTIFACTS[name].form != "gallery":
                files += chain(*self.inputs(name, rules).values(), self.transfers(name, rules))
                files += self._plan.skipped_files(self.datasets(name))
        return list(dict.fromkeys(files))

    @staticmethod
    def published(wildcards: Any) -> list[str]:
        if not (number := wildcards.name.removeprefix("table")).isdecimal():
            return []
        return [str(PROJECT / f"resources/published/limits_table{number:0>2}.csv")]

    def _missing_keys(self, name: str) -> list[str]:
        artifact = ARTIFACTS[name]
        roles = artifact.roles.split()
        missing = [role.replace("sources", "synthetic") for role in roles if not self._roles[role]]
        if len(missing) < len(roles) and not artifact.needs_every_role:
            missing = []
        if artifact.textures and "texture_network" not in self._config:
            missing.append("texture_network")
        return [f"limits.{key}" for key in missing]
