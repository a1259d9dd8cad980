"""The files and settings that the rules of every experiment are written in terms of."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from samscope.errors import InputError
from samscope.files import AUDIT_WORK, fingerprint
from samscope.planning.bundle import open_bundle
from samscope.planning.config import check_config
from samscope.planning.project import PROJECT
from samscope.planning.sources import Source, source_of

_DEMO_KINDS = ("demo_masks", "demo_scenes", "demo_textures")
# For each kind that is made from other data sets, the keys that name them.
_MADE_FROM = {"synthetic_trees": ("masks", "textures"), "styled_objects": ("objects", "textures")}
# Keys of a data set that don't change its images or masks.
_LATER_KEYS = ("box_points", "shards", "path", "source")
_SUFFIXES = {
    "table": ("tables/{}.csv", "tables/{}.md", "tables/{}.tex"),
    "plot": ("figures/{}.png", "figures/{}.pdf", "tables/{}.csv"),
    "gallery": ("figures/{}.png", "figures/{}.pdf"),
}


class Plan:
    def __init__(self, raw_config: Mapping[str, Any]) -> None:
        merged, self.bundled = open_bundle(raw_config)
        self.config = check_config(merged)
        self.results = Path(self.config["results_dir"]).expanduser()
        self.datasets: dict[str, dict[str, Any]] = self.config["datasets"]
        self.demo_datasets = self.of_kind(*_DEMO_KINDS)
        generated = self.of_kind(*_DEMO_KINDS, *_MADE_FROM)
        self.raw_datasets = [name for name in self.datasets if name not in generated]
        self.sources = {source.name: source for source in map(self.source, self.raw_datasets)}
        results = self.results.resolve()
        for source in self.sources.values():
            if results.is_relative_to(source.folder.resolve()) and AUDIT_WORK not in results.parts:
                raise InputError(
                    f"results_dir lies inside the folder of datasets.{source.dataset}, where "
                    "every result would look like a change to the data."
                )
        self.with_ancestors(self.datasets)  # Refuses a data set that is made from itself.

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, settings in self.datasets.items() if settings["kind"] in kinds]

    def source(self, dataset: str) -> Source:
        return source_of(dataset, self.datasets[dataset], self.config["data_dir"])

    def source_file(self, pattern: Any) -> Callable[[Any], str]:
        """An input: the record of the raw folder that the job's data set is read from."""
        return lambda wildcards: str(pattern).format(source=self.source(wildcards.dataset).name)

    def parents(self, dataset: str, *keys: str) -> list[str]:
        """The data sets that this one is made from: those under `keys`, or all of them."""
        settings = self.datasets[dataset]
        values = [settings[key] for key in keys or _MADE_FROM.get(settings["kind"], ())]
        return [name for value in values for name in as_list(value)]

    def with_ancestors(self, datasets: Iterable[str], below: tuple[str, ...] = ()) -> list[str]:
        found = []
        for name in datasets:
            if name in below:
                raise InputError(f"datasets.{name} is made from itself.")
            found += [name, *self.with_ancestors(self.parents(name), (*below, name))]
        return list(dict.fromkeys(found))

    def shard_count(self, dataset: str) -> int:
        return int(self.datasets[dataset].get("shards") or self.config["shards"])

    def shard_files(
        self, pattern: Any, datasets: Iterable[str], models: Iterable[str] = ("",)
    ) -> list[str]:
        """Fill in a rule's output for every shard of the data sets, and every model."""
        return [
            str(pattern).format(dataset=dataset, shard=shard, model=model)
            for model in models
            for dataset in datasets
            for shard in range(self.shard_count(dataset))
        ]

    def shard(self, wildcards: Any) -> dict[str, Any]:
        """The fields of a `Shard`."""
        name = wildcards.dataset
        return {"dataset": name, "index": int(wildcards.shard), "count": self.shard_count(name)}

    def object_set_settings(self, *keys: str) -> Callable[[Any], str]:
        """For a step that writes an object set, with these of its keys or all that shape it."""
        return settings(
            shard=self.shard, dataset=self.keys_of_dataset(*keys), seed=self.config["seed"]
        )

    def keys_of_dataset(self, *keys: str) -> Callable[[Any], dict[str, Any]]:
        return lambda wildcards: {
            key: value
            for key, value in sorted(self.datasets[wildcards.dataset].items())
            if (key in keys if keys else key not in _LATER_KEYS)
        }

    def parent_shards(self, pattern: Any, key: str) -> Callable[[Any], list[str]]:
        """An input: every shard of the data sets that the job's own names under `key`."""
        return lambda wildcards: self.shard_files(pattern, self.parents(wildcards.dataset, key))

    def model_files(self, pattern: Any, key: str) -> Callable[[Any], list[str]]:
        """An input: the weights that the job's data set names under `key`, if it names any."""

        def files(wildcards: Any) -> list[str]:
            name = self.datasets[wildcards.dataset][key]
            return [str(pattern).format(model=name)] if name in self.config["models"] else []

        return files

    def downloads(self, wildcards: Any) -> int:
        """Of a raw folder, with any that is due: deleting it changes this, and fetching doesn't."""
        source = self.sources[wildcards.source]
        record = self.results / f"sources/{source.name}.json"
        done = int(json.loads(record.read_bytes())["downloads"]) if record.exists() else 0
        return done + (not source.folder.exists())

    def weights_state(self, wildcards: Any) -> str:
        """A text that changes when local weights do."""
        path = Path(self.config["models"][wildcards.model]["weights"]).expanduser()
        return fingerprint(path) if path.exists() else "remote"

    @property
    def portable_config(self) -> dict[str, Any]:
        """Without the keys that belong to this machine."""
        local = ("results_dir", "data_dir", "bundle", "device", "gpus_per_job")
        return {key: value for key, value in self.config.items() if key not in local}

    def can_draw(self, form: str) -> bool:
        return form != "gallery" or not self.bundled

    def skipped_files(self, datasets: Iterable[str]) -> list[str]:
        return [str(self.results / f"skipped/{name}.csv") for name in self.with_ancestors(datasets)]


def artifact_files(plan: Plan, target: str, form: str, datasets: Iterable[str]) -> list[str]:
    """A table's, plot's or gallery's files, and the lists of what its data sets left out."""
    if not plan.can_draw(form):
        raise InputError(f"{target} shows images, and a bundle holds none.")
    files = [str(plan.results / pattern.format(target)) for pattern in _SUFFIXES[form]]
    return files + plan.skipped_files(datasets)


def as_list(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def settings(**values: Any) -> Callable[[Any], str]:
    """A step's `--settings`, for a rule's params. A value may be a function of the wildcards."""
    return lambda wildcards: json.dumps(
        {key: value(wildcards) if callable(value) else value for key, value in values.items()},
        default=str,
    )


def growing(first: int) -> Callable[[Any, int], int]:
    """A resource that doubles at each retry."""
    return lambda wildcards, attempt: first * 2 ** (attempt - 1)


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that matches these names, or nothing if there are none."""
    return "|".join(map(re.escape, names)) or "(?!)"


def conda_env(name: str) -> str:
    return str(PROJECT / "envs" / f"{name}.yaml")
