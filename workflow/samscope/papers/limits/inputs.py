"""What an artifact of the Limits paper is made from, so that a target plans nothing more."""

from dataclasses import dataclass
from itertools import chain, product
from typing import Any, ClassVar, Literal

from samscope.core.lazy import Lazy
from samscope.papers.artifacts import Config, Selection

# The kind of data set that plays each role in the paper.
_PAPER_KINDS = {
    "synthetic": "synthetic_trees",
    "branching": "branching_shapes",
    "detailed": "dis",
    "instances": "ishape",
    "low_contrast": "plittersdorf",
    "search": "dis",
    "styled": "styled_objects",
}


def models_on(config: Config, dataset: str) -> list[str]:
    """List the models that the config asks to have scored on a data set."""
    if dataset in (held_out := config["limits"].get("held_out", {})).get("datasets", []):
        return list(held_out["models"])
    only_on = config["limits"].get("only_on", {})
    return [name for name in config["limits"]["models"] if dataset in only_on.get(name, [dataset])]


def baselines_on(config: Config, dataset: str, table: str) -> list[str]:
    """List the models whose rows of a table come from the bundle under `baselines`."""
    return list(config["borrowed"].get(table, {}).get(dataset, []))


def computed_on(config: Config, dataset: str) -> list[str]:
    """List the models whose masks this run sets beside the controls on a data set."""
    borrowed = baselines_on(config, dataset, "controls")
    return [name for name in models_on(config, dataset) if name not in borrowed]


@dataclass(frozen=True)
class Roles:
    """The data sets that play any of these roles, or with `every`, each of them.

    `names` has keys of the config's `limits`, and `sources` for the sets that the synthetic shapes
    come from. `also` names inputs beyond shapes and scores. With `votes`, a synthetic object's
    score is that of its masks' majority vote.
    """

    names: str
    models: Literal["all", "first", "none"] = "all"
    also: str = ""
    votes: bool = True
    every: bool = False

    results: ClassVar[Lazy] = Lazy("samscope.papers.limits.results:Results")

    def missing(self, config: Config) -> list[str]:
        cast = self._cast(config)
        absent = [role for role in self.names.split() if role not in cast]
        keys = [role.replace("sources", "synthetic") for role in absent if self.every or not cast]
        if "textures" in self.also.split() and "texture_network" not in config.get("limits", {}):
            keys.append("texture_network")
        return [f"limits.{key}" for key in keys]

    def datasets(self, config: Config) -> list[str]:
        return list(dict.fromkeys(chain(*self._cast(config).values())))

    def inputs(self, config: Config) -> dict[str, Selection]:
        datasets = self.datasets(config)
        scored = self._scored(config)
        voted = self._voted(config)
        return {
            **{name: {"datasets": datasets} for name in ("shapes", *self.also.split())},
            "scores": {
                "datasets": [name for name in datasets if name not in voted],
                **scored,
            },
            "votes": {"datasets": voted, **scored},
        }

    def controls(self, config: Config) -> dict[str, Selection]:
        return {"controls": {"datasets": self.datasets(config)}} if self._models(config) else {}

    def settings(self, config: Config) -> dict[str, Any]:
        roles = self._cast(config)
        miscast = [
            dataset
            for role in roles.keys() & _PAPER_KINDS.keys()
            for dataset in roles[role]
            if config["datasets"][dataset]["kind"] != _PAPER_KINDS[role]
        ]
        styled = config["datasets"][roles["styled"][0]] if "styled" in roles else {}
        extra = {
            "tree_likeness": config["tree_likeness"],
            "extra_alpha": styled.get("extra_alpha"),
            "also_synthetic": self._also_synthetic(config),
            "retinas": [
                name
                for dataset in roles.get("synthetic", [])
                for name in config["datasets"][dataset]["masks"]
                if config["datasets"][name]["kind"] == "retina"
            ],
        }
        return {"roles": roles, "miscast": sorted(miscast), **self._scored(config), **extra}

    def _cast(self, config: Config) -> dict[str, list[str]]:
        section = dict(config.get("limits", {}))
        if "synthetic" in section:
            section["sources"] = config["datasets"][section["synthetic"]]["masks"]
        section["held_out"] = section.get("held_out", {}).get("datasets")
        named = {role: section[role] for role in self.names.split() if section.get(role)}
        return {
            role: [value] if isinstance(value, str) else list(value)
            for role, value in named.items()
        }

    def _also_synthetic(self, config: Config) -> list[str]:
        checks = self._cast(config).get("sensitivity", [])
        return [name for name in checks if config["datasets"][name]["kind"] == "synthetic_trees"]

    def _voted(self, config: Config) -> list[str]:
        synthetic = [*self._cast(config).get("synthetic", []), *self._also_synthetic(config)]
        return synthetic if self.votes else []

    def _scored(self, config: Config) -> Selection:
        return {"models": self._models(config), "unscored": self._unscored(config)}

    def _models(self, config: Config) -> list[str]:
        used = [model for name in self.datasets(config) for model in self._models_on(config, name)]
        models = [
            name for name in dict.fromkeys([*config["limits"]["models"], *used]) if name in used
        ]
        return models[: {"all": None, "first": 1, "none": 0}[self.models]]

    def _unscored(self, config: Config) -> list[str]:
        pairs = product(self._models(config), self.datasets(config))
        return [f"{model}/{x}" for model, x in pairs if model not in self._models_on(config, x)]

    def _models_on(self, config: Config, dataset: str) -> list[str]:
        table = "votes" if dataset in self._voted(config) else "scores"
        return [*models_on(config, dataset), *baselines_on(config, dataset, table)]


@dataclass(frozen=True)
class BesideBaselines(Roles):
    """The scores of this run's models and of the baselines, on the data sets that have both."""

    def missing(self, config: Config) -> list[str]:
        return super().missing(config) or ["`baselines` and a model of your own"] * (
            not self.datasets(config)
        )

    def datasets(self, config: Config) -> list[str]:
        return [
            name
            for name in super().datasets(config)
            if (theirs := self._baselines(config, name)) and {*models_on(config, name)} - {*theirs}
        ]

    def inputs(self, config: Config) -> dict[str, Selection]:
        return {
            name: {**each, "datasets": [x for x in each["datasets"] if x in self.datasets(config)]}
            for name, each in super().inputs(config).items()
        }

    def settings(self, config: Config) -> dict[str, Any]:
        settings, datasets = super().settings(config), self.datasets(config)
        roles = {
            role: [x for x in cast if x in datasets] for role, cast in settings["roles"].items()
        }
        baselines = {name: self._baselines(config, name) for name in datasets}
        return settings | {"roles": roles, "baselines": baselines}

    def _baselines(self, config: Config, dataset: str) -> list[str]:
        return baselines_on(
            config, dataset, "votes" if dataset in self._voted(config) else "scores"
        )


@dataclass(frozen=True)
class Rescored(Roles):
    """The models' scores beside the controls', with textures where the paper measures them."""

    def missing(self, config: Config) -> list[str]:
        is_textures_only = set(self._cast(config)) in ({"low_contrast"}, {"held_out"})
        return Roles(self.names, also="textures" * is_textures_only).missing(config)

    def inputs(self, config: Config) -> dict[str, Selection]:
        cast = self._cast(config) if "texture_network" in config["limits"] else {}
        roles = "instances", "low_contrast", "held_out"
        faint = [name for role in roles for name in cast.get(role, [])]
        return {
            **self.controls(config),
            "shapes": {"datasets": self.datasets(config)},
            "textures": {"datasets": faint},
        }

    def _models_on(self, config: Config, dataset: str) -> list[str]:
        return [*models_on(config, dataset), *baselines_on(config, dataset, "controls")]


@dataclass(frozen=True)
class FineTuned(Roles):
    """The fine-tuning scores of each data set under `limits.remedies`."""

    def missing(self, config: Config) -> list[str]:
        if missing := super().missing(config):
            return missing
        first = config["models"][config["limits"]["models"][0]]
        return ["a SAM, and not a class, first in limits.models"] * ("class" in first)

    def inputs(self, config: Config) -> dict[str, Selection]:
        labelled = list(map(str, config["limits"]["remedy_images"]))
        return {"finetuning": {"datasets": self.datasets(config), "labelled": labelled}}


@dataclass(frozen=True)
class Stages(Roles):
    """The scores under each condition, for the data sets and models under `limits.stages`."""

    def inputs(self, config: Config) -> dict[str, Selection]:
        return {"stages": {"datasets": self.datasets(config), **self._scored(config)}}

    def _models_on(self, config: Config, dataset: str) -> list[str]:
        return [*config["limits"]["stages"][dataset], *baselines_on(config, dataset, "stages")]


@dataclass(frozen=True)
class Gaps(Roles):
    """The filled gaps of the lattices, and of any magnified crops."""

    def missing(self, config: Config) -> list[str]:
        return Roles("lattices").missing(config) or ["a SAM in limits.models"] * (
            not self._models(config)
        )

    def inputs(self, config: Config) -> dict[str, Selection]:
        return {"gaps": {"datasets": self.datasets(config), **self._scored(config)}}

    def _models_on(self, config: Config, dataset: str) -> list[str]:
        # The gaps are set beside what a SAM's own grid allows, which a user's class doesn't show.
        sams = [x for x in models_on(config, dataset) if "class" not in config["models"][x]]
        return [*sams, *baselines_on(config, dataset, "gaps")]
