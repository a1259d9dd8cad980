"""The plan of a run: its checked config, its raw folders, and the rules' files and settings."""

import json
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.paths import DOWNLOAD_STAMP, PROJECT
from samscope.core.user_code import code_state
from samscope.datasets.formats.class_names import class_list
from samscope.papers.limits.inputs import baselines_on, computed_on
from samscope.pipeline.baselines import TAKEN, Baselines, listed_models
from samscope.pipeline.bundle import open_bundles
from samscope.pipeline.config import MADE_FROM, check_config, parents_of, seed_folders

_DEMO_KINDS = ("demo_masks", "demo_scenes", "demo_textures")
# Keys of a data set that don't change its images or masks.
_LATER_KEYS = ("box_points", "precision", "shards", "path", "source")
_LOCAL_KEYS = """results_dir data_dir cache_dir bundle baselines keep_in drop device
    gpus_per_job gpu_partition container parallel_encoders"""
_PATH_KEYS = ("images", "masks", "annotations")
_AS_DOWNLOADED = "as downloaded"


@cache
def manifest() -> dict[str, dict[str, Any]]:
    """Load the list of public data sets, which says how to get each."""
    return dict(yaml.safe_load((PROJECT / "resources/datasets.yaml").read_bytes()))


@dataclass(frozen=True)
class Source:
    """A raw folder, which several data sets may read. `listing` is its entry in the manifest.

    `also` holds the files and folders outside it that its data set names.
    """

    name: str
    folder: Path
    dataset: str
    listing: Mapping[str, Any]
    also: Sequence[Path] = ()

    @property
    def archives(self) -> list[dict[str, str]]:
        return list(self.listing.get("archives", []))

    @cached_property
    def problem(self) -> str:
        """Say what is missing and how to get it, unless it is there or can be downloaded."""
        if self.needs_download:
            return ""
        if not self.listing and not self.folder.is_dir():
            return f"datasets.{self.dataset}.path: {self.folder} is not a folder."
        if self.listing and not self._is_unpacked():
            why = self.listing.get(
                "manual", f"{self.folder} exists already, and is never written to"
            )
            return (
                f"datasets.{self.dataset} needs {self.listing['title']}, which can't be downloaded "
                f"for you: {why}.\n"
                f"    Get it from {self.listing['page']}\n"
                f"    and unpack it so that {self.folder / self.listing['holds']} exists."
            )
        return ""

    @property
    def needs_download(self) -> bool:
        return bool(self.archives) and not self.folder.exists()

    @cached_property
    def state(self) -> str:
        """Return a text that changes when the files do, but not when they are downloaded."""
        if self.needs_download:
            return _AS_DOWNLOADED
        current, stamp = fingerprint(self.folder, *self.also), self.folder / DOWNLOAD_STAMP
        return _AS_DOWNLOADED if stamp.exists() and stamp.read_text() == current else current

    def _is_unpacked(self) -> bool:
        top = Path(self.listing["holds"]).parts[0].casefold()
        return any(child.name.casefold() == top for child in self.folder.glob("*"))


def named_paths(settings: Mapping[str, Any]) -> list[str]:
    """List the files and folders that a data set's keys name, relative to its own folder."""
    places = [settings, *settings.get("splits", [])]
    return [place[key] for place in places for key in _PATH_KEYS if key in place]


def _find_source(dataset: str, settings: Mapping[str, Any], data_dir: str) -> Source:
    root = Path(data_dir).expanduser().absolute()
    if "path" in settings:
        folder = root / Path(settings["path"]).expanduser()
        named = named_paths(settings)
        if "masks" in settings and (classes := class_list((folder / settings["masks"]).resolve())):
            named.append(str(classes))
        outside = [
            path
            for name in named
            if not (path := (folder / name).resolve()).is_relative_to(folder.resolve())
        ]
        return Source(f"own_{dataset}", folder, dataset, {}, outside)
    if (name := settings.get("source")) not in manifest():
        raise InputError(
            f"datasets.{dataset} needs a `path`, or a `source` out of {', '.join(manifest())}."
        )
    return Source(str(name), root / str(name), dataset, manifest()[str(name)])


class Plan:
    """A checked config. A method that takes `wildcards` is an input or a param of some rule.

    A plan with a `repeat` is that of a later seed, within the run that has this config.
    """

    def __init__(
        self, raw_config: Mapping[str, Any], repeat: int | None = None, uses_conda: bool = False
    ) -> None:
        merged, self.bundles = open_bundles(raw_config, _LOCAL_KEYS.split())
        self.bundled = [name for files in self.bundles.values() for name in files]
        self.config = _with_branching(check_config(merged))
        self.root = Path(self.config["results_dir"]).expanduser()
        self._seeds, self.uses_conda = seed_folders(self.config), uses_conda
        self.config["seed"] = self.config["seed"] if repeat is None else repeat
        self.results = self.root / self._seeds[self.config["seed"]]
        self.baselines = None
        if not self.bundles:  # A bundle holds what its run took from the baselines.
            self.baselines = Baselines(name) if (name := self.config.get("baselines")) else None
            self.config["borrowed"] = self.baselines.lend_to(self.config) if self.baselines else {}
        # Only the user's own config can name code or weights. A bundle's are never loaded.
        models = self.config["models"]
        self.classes = {x: models[x] for x in raw_config.get("models", ()) if "class" in models[x]}
        self.networks = [x for x in raw_config.get("models", ()) if "weights" in models[x]]
        self.strategies: dict[str, str] = raw_config.get("prompting", {}).get("strategies", {})
        # Costly results, by content. No rule declares them, so Snakemake never deletes them.
        self.cache = Path(self.config.get("cache_dir", self.root / "cache")).expanduser()
        self.datasets: dict[str, dict[str, Any]] = self.config["datasets"]
        self.demo_datasets = self.of_kind(*_DEMO_KINDS)
        generated = self.of_kind(*_DEMO_KINDS, *MADE_FROM, "benchmark_suite")
        self.raw_datasets = [name for name in self.datasets if name not in generated]
        self.sources = {source.name: source for source in map(self.source, self.raw_datasets)}
        written = {"results_dir": self.results, "cache_dir": self.cache}
        for (key, path), source in product(written.items(), self.sources.values()):
            if path.resolve().is_relative_to(source.folder.resolve()):
                raise InputError(
                    f"{key} lies inside the folder of datasets.{source.dataset}, where "
                    "every result would look like a change to the data."
                )
        self.with_ancestors(self.datasets)  # Refuses a data set that is made from itself.

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, settings in self.datasets.items() if settings["kind"] in kinds]

    def source(self, dataset: str) -> Source:
        """Return the raw folder that a data set is read from."""
        return _find_source(dataset, self.datasets[dataset], self.config["data_dir"])

    def source_file(self, pattern: Any) -> Callable[[Any], str]:
        """Return an input: the record of the raw folder of the job's data set."""
        return lambda wildcards: str(pattern).format(folder=self.source(wildcards.dataset).name)

    def parents(self, dataset: str, *keys: str) -> list[str]:
        """List the data sets that this one is made from: those under `keys`, or all of them."""
        return parents_of(self.datasets[dataset], *keys)

    def with_ancestors(self, datasets: Iterable[str], below: tuple[str, ...] = ()) -> list[str]:
        """List the data sets, and all that they are made from."""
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
        unscored: Container[str] = (),
        **others: Iterable[str],
    ) -> list[str]:
        """Fill in a rule's outputs for every shard of the data sets, model and other wildcard.

        `unscored` has each "model/dataset" to leave out.
        """
        listed = patterns if isinstance(patterns, list) else [patterns]
        files = (
            str(pattern).format(
                dataset=dataset, shard=shard, model=model, **dict(zip(others, values, strict=True))
            )
            for pattern, model, *values, dataset in product(
                listed, models, *others.values(), datasets
            )
            if f"{model}/{dataset}" not in unscored
            for shard in range(self.shard_count(dataset))
        )
        return list(dict.fromkeys(files))

    def table_files(self, table: str, patterns: Any, **selection: Any) -> list[str]:
        """List the files of a tidy table: this run's shards, and what it takes from baselines."""
        datasets, models = selection.pop("datasets"), selection.get("models")
        taken = [
            (model, dataset)
            for dataset in datasets
            for model in baselines_on(self.config, dataset, table)
            if models is None or model in models
        ]
        if table == "controls":  # One file holds all of this run's models.
            datasets = [name for name in datasets if computed_on(self.config, name)]
        selection["unscored"] = [*selection.get("unscored", ()), *map("/".join, taken)]
        names = (TAKEN.format(table=table, model=x, dataset=dataset) for x, dataset in taken)
        own = self.shard_files(patterns, datasets, **selection)
        return own + [str(self.results / name) for name in names]

    @property
    def later_seeds(self) -> list[int]:
        return list(self._seeds)[1:]

    def of_later_seeds(self, files: Sequence[str]) -> list[str]:
        """List what each later seed has in the place of the first seed's files."""
        folders = [self.root / self._seeds[seed] for seed in self.later_seeds]
        return [str(x / Path(file).relative_to(self.root)) for x in folders for file in files]

    def of_earlier_seed(self, name: str) -> list[Path]:
        """Return an input: the same result of the seed before this one, if there is one.

        A job that waits for it finds the images that both seeds have in the cache.
        """
        position = list(self._seeds).index(self.config["seed"])
        return [self.root / folder / name for folder in list(self._seeds.values())[:position][-1:]]

    def shard(self, wildcards: Any) -> dict[str, Any]:
        """Return the fields of the job's `Shard`."""
        name = wildcards.dataset
        return {"dataset": name, "index": int(wildcards.shard), "count": self.shard_count(name)}

    def keys_of_dataset(self, *keys: str) -> Callable[[Any], dict[str, Any]]:
        """Return a param: these keys of the job's data set, or all that shape its object set."""
        return lambda wildcards: {
            key: value
            for key, value in sorted(self.datasets[wildcards.dataset].items())
            if (key in keys if keys else key not in _LATER_KEYS)
        }

    def precision(self, wildcards: Any) -> str:
        return str(self.datasets[wildcards.dataset].get("precision", self.config["precision"]))

    def texture_settings(self, wildcards: Any) -> dict[str, Any]:
        # No table compares classifiers on the many styled images.
        is_plain = wildcards.dataset in self.of_kind("styled_objects")
        return {**self.config["separability"], "sweep": not is_plain}

    def parent_shards(self, pattern: Any, key: str) -> Callable[[Any], list[str]]:
        """Return an input: every shard of the data sets that the job's own names under `key`."""
        return lambda wildcards: self.shard_files(pattern, self.parents(wildcards.dataset, key))

    def model_files(self, pattern: Any, key: str) -> Callable[[Any], list[str]]:
        """Return an input: the weights that the job's data set names under `key`, if any."""

        def files(wildcards: Any) -> list[str]:
            name = self.datasets[wildcards.dataset][key]
            return [str(pattern).format(model=name)] if name in self.config["models"] else []

        return files

    def listed_as(self, wildcards: Any) -> str:
        """Return a raw folder's path from `data_dir`, or its name if it lies elsewhere."""
        folder = Path(os.path.normpath(self.sources[wildcards.folder].folder))
        root = Path(self.config["data_dir"]).expanduser().absolute()
        return str(folder.relative_to(root)) if folder.is_relative_to(root) else folder.name

    def downloads(self, wildcards: Any) -> int:
        """Count how often a raw folder has been downloaded, including a download that is due.

        Deleting the folder raises the count, which runs the fetch again. Fetching doesn't.
        """
        source = self.sources[wildcards.folder]
        record = self.results / f"sources/{source.name}.json"
        done = 0
        with suppress(FileNotFoundError, ValueError):
            done = int(json.loads(record.read_bytes())["downloads"])
        return done + (not source.folder.exists())

    def weights_state(self, wildcards: Any) -> str:
        """Return a text that changes when local weights do."""
        path = Path(self.config["models"][wildcards.model]["weights"]).expanduser()
        return fingerprint(path) if path.exists() else "remote"

    def class_entry(self, wildcards: Any) -> dict[str, Any]:
        """Return the class and the options of the job's model."""
        entry = self.classes[wildcards.model]
        return {"class": entry["class"], "options": entry.get("options", {})}

    def class_state(self, wildcards: Any) -> str:
        """Return a text that changes when the files of the job's model do."""
        return code_state(*self.class_entry(wildcards).values())

    def class_env(self, wildcards: Any) -> str:
        """Return the conda env of the job's model: a file, a folder or a name."""
        name = self.classes[wildcards.model].get("conda", conda_env("models"))
        path = Path(name).expanduser()
        return str(path.absolute()) if path.exists() else str(name)

    @property
    def needed_networks(self) -> list[str]:
        """List the config's networks, but for those that only the baselines bring to the tables."""
        tables = self.config["borrowed"].values()
        borrowed = {name for table in tables for names in table.values() for name in names}
        return [x for x in self.networks if x not in borrowed - listed_models(self.config)]

    @property
    def object_counts(self) -> Path | None:
        """Return the Prompting authors' file of object counts, if the config names one."""
        name = self.config.get("prompting", {}).get("object_counts")
        return name and Path(self.config["data_dir"]).expanduser() / Path(name).expanduser()

    @property
    def portable_config(self) -> dict[str, Any]:
        """Return the config without the keys that belong to this machine."""
        return {key: value for key, value in self.config.items() if key not in _LOCAL_KEYS.split()}

    def skipped_files(self, datasets: Iterable[str]) -> list[str]:
        """List the files that say what these data sets, and their ancestors, left out."""
        return [str(self.results / f"skipped/{name}.csv") for name in self.with_ancestors(datasets)]

    def checksum_files(self, datasets: Iterable[str]) -> list[str]:
        """List the files that hold the hashes of the raw files behind these data sets."""
        raw = [name for name in self.with_ancestors(datasets) if name in self.raw_datasets]
        return [str(self.results / f"inputs/{self.source(name).name}.sha256") for name in raw]

    def asks(self, mem_mb: int, minutes: int, gpu: bool = False) -> dict[str, Any]:
        """Return a rule's resources. Its memory and time double at each retry."""
        partition = gpu and self.config.get("gpu_partition")
        return {
            "mem_mb": lambda wildcards, attempt: mem_mb * 2 ** (attempt - 1),
            "runtime": lambda wildcards, attempt: minutes * 2 ** (attempt - 1),
            **({"gpu": self.config["gpus_per_job"]} if gpu else {}),
            **({"slurm_partition": partition} if partition else {}),
        }


def _with_branching(config: dict[str, Any]) -> dict[str, Any]:
    """Add branching shapes with the synthetic set's textures, unless the config has its own."""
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


def one_of(names: Iterable[str]) -> str:
    """Return a wildcard constraint that matches these names, or nothing if there are none."""
    return "|".join(map(re.escape, names)) or "(?!)"


def conda_env(name: str) -> str:
    return str(PROJECT / "envs" / f"{name}.yaml")
