"""The config, and the files and settings that the rules work out from it."""

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.paths import PROJECT
from samscope.pipeline.bundle import open_bundle
from samscope.pipeline.config import check_config
from samscope.pipeline.sources import Source, source_of

_DEMO_KINDS = ("demo_masks", "demo_scenes", "demo_textures")
# For each kind that is made from other data sets, the keys that name them.
_MADE_FROM = {
    "synthetic_trees": ("masks", "textures"),
    "branching_shapes": ("textures",),
    "styled_objects": ("objects", "textures"),
}
# Keys of a data set that don't change its images or masks.
_LATER_KEYS = ("box_points", "shards", "path", "source")


class Plan:
    def __init__(self, raw_config: Mapping[str, Any]) -> None:
        merged, self.bundled = open_bundle(raw_config)
        self.config = _with_branching(check_config(merged))
        self.results = Path(self.config["results_dir"]).expanduser()
        self.datasets: dict[str, dict[str, Any]] = self.config["datasets"]
        self.demo_datasets = self.of_kind(*_DEMO_KINDS)
        generated = self.of_kind(*_DEMO_KINDS, *_MADE_FROM)
        self.raw_datasets = [name for name in self.datasets if name not in generated]
        self.sources = {source.name: source for source in map(self.source, self.raw_datasets)}
        results = self.results.resolve()
        for source in self.sources.values():
            if results.is_relative_to(source.folder.resolve()):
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
        self,
        patterns: Any,
        datasets: Iterable[str],
        models: Iterable[str] = ("",),
        sources: Iterable[str] = ("",),
        unscored: Container[str] = (),
    ) -> list[str]:
        """Fill in a rule's outputs for every shard of the data sets, model and source.

        `unscored` has each "model/dataset" to leave out.
        """
        files = (
            str(pattern).format(dataset=dataset, shard=shard, model=model, source=source)
            for pattern, model, source, dataset in product(
                patterns if isinstance(patterns, list) else [patterns], models, sources, datasets
            )
            if f"{model}/{dataset}" not in unscored
            for shard in range(self.shard_count(dataset))
        )
        return list(dict.fromkeys(files))

    def shard(self, wildcards: Any) -> dict[str, Any]:
        """The fields of a `Shard`."""
        name = wildcards.dataset
        return {"dataset": name, "index": int(wildcards.shard), "count": self.shard_count(name)}

    def keys_of_dataset(self, *keys: str) -> Callable[[Any], dict[str, Any]]:
        """A setting: these keys of the job's data set, or all that shape its images and masks."""
        return lambda wildcards: {
            key: value
            for key, value in sorted(self.datasets[wildcards.dataset].items())
            if (key in keys if keys else key not in _LATER_KEYS)
        }

    def texture_settings(self, wildcards: Any) -> dict[str, Any]:
        # No table compares classifiers on the many styled images.
        is_plain = wildcards.dataset in self.of_kind("styled_objects")
        return {**self.config["separability"], "sweep": not is_plain}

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
        """How often a raw folder has been downloaded, counting a download that is due.

        Deleting the folder raises the count, which runs the fetch again. Fetching doesn't.
        """
        source = self.sources[wildcards.source]
        record = self.results / f"sources/{source.name}.json"
        done = 0
        with suppress(FileNotFoundError, ValueError):
            done = int(json.loads(record.read_bytes())["downloads"])
        return done + (not source.folder.exists())

    def weights_state(self, wildcards: Any) -> str:
        """A text that changes when local weights do."""
        path = Path(self.config["models"][wildcards.model]["weights"]).expanduser()
        return fingerprint(path) if path.exists() else "remote"

    @property
    def object_counts(self) -> Path | None:
        name = self.config.get("prompting", {}).get("object_counts")
        return name and Path(self.config["data_dir"]).expanduser() / Path(name).expanduser()

    @property
    def portable_config(self) -> dict[str, Any]:
        """Without the keys that belong to this machine."""
        local = ("results_dir", "data_dir", "bundle", "keep_in", "device", "gpus_per_job")
        return {key: value for key, value in self.config.items() if key not in local}

    def skipped_files(self, datasets: Iterable[str]) -> list[str]:
        return [str(self.results / f"skipped/{name}.csv") for name in self.with_ancestors(datasets)]


def _with_branching(config: dict[str, Any]) -> dict[str, Any]:
    """Unless the config names its own branching shapes, they take the synthetic set's textures."""
    limits, datasets = config.get("limits", {}), config["datasets"]
    if "branching" in limits or "synthetic" not in limits:
        return config
    name = f"{limits['synthetic']}_branching"
    while name in datasets:
        name += "_"
    shapes = {"kind": "branching_shapes", "textures": datasets[limits["synthetic"]]["textures"]}
    added = {"limits": limits | {"branching": name}, "datasets": {name: shapes} | datasets}
    return check_config(config | added)


def as_list(value: str | Iterable[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def growing(first: int) -> Callable[[Any, int], int]:
    """A resource that doubles at each retry."""
    return lambda wildcards, attempt: first * 2 ** (attempt - 1)


def one_of(names: Iterable[str]) -> str:
    """A wildcard constraint that matches these names, or nothing if there are none."""
    return "|".join(map(re.escape, names)) or "(?!)"


def conda_env(name: str) -> str:
    return str(PROJECT / "envs" / f"{name}.yaml")
