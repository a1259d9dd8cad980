"""Baselines: the models of a bundle, whose results join a run's tables without being computed.

While a run is planned, the bundle's settings and weights are checked against the run's. The step
`take_baseline` then checks the objects and their files. No code that a bundle names is read.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, product
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.hashing import digest_file
from samscope.core.paths import PROJECT
from samscope.core.user_code import digest_class
from samscope.papers.artifacts import Config
from samscope.papers.limits.inputs import computed_on
from samscope.pipeline.bundle import read_manifest, read_weights, without_folders
from samscope.pipeline.config import check_config, parents_of, seed_folders

# Where a run puts each table that it has taken, whatever the shards of either run.
TAKEN = "baselines/{table}/{model}/{dataset}.parquet"
# The tables that hold a model's results, under the names by which artifacts read them.
TABLES = {
    "scores": "scores/{model}/{dataset}/*.box.parquet",
    "votes": "scores/{model}/{dataset}/*.vote.parquet",
    "controls": "controls/{dataset}/*.parquet",
    "gaps": "gaps/{model}/{dataset}/*.parquet",
    "stages": "stages/{model}/{dataset}.parquet",
    "entries": "leaderboard/{model}/{dataset}/*.parquet",
    "times": "times/{model}/{dataset}.parquet",
}
# Keys of a data set that change neither its objects nor their prompts.
_FREE_KEYS: tuple[str, ...] = ("precision", "shards", "path", "source", "stands_for")


class Baselines:
    """A bundle, and which of its files hold each model's results."""

    def __init__(self, name: str) -> None:
        given = Path(name).expanduser()
        self.path = PROJECT / name if not given.exists() and (PROJECT / name).exists() else given
        manifest = read_manifest(self.path, key="baselines")
        self._config = check_config(manifest["config"] | {"results_dir": "."})
        self._files = defaultdict(list)
        for file in manifest["files"]:
            self._files[re.sub(r"/\d+\.", "/*.", file)].append(file)

    def files(self, table: str, model: str, dataset: str, seed: int) -> list[str]:
        """List the bundle's files with these results, at this seed if it has them."""
        folder, keys = (
            seed_folders(self._config).get(seed, ""),
            {"model": model, "dataset": dataset},
        )
        if taken := self._files.get(folder + TAKEN.format(table=table, **keys)):
            return taken
        if table == "controls" and not (
            "limits" in self._config and model in computed_on(self._config, dataset)
        ):
            return []
        return self._files.get(folder + TABLES[table].format(**keys), [])

    def lend_to(self, config: Config) -> dict[str, dict[str, list[str]]]:
        """Return the models that join each table on each data set, or say what stops them."""
        theirs = self._config
        earlier = (x for table in theirs["borrowed"].values() for x in table.values())
        listed = theirs.get("limits", {}).get("models", [])
        models = list(dict.fromkeys(chain(*earlier, listed, theirs["models"])))
        shared = [name for name in config["datasets"] if name in theirs["datasets"]]
        lent: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for table, dataset in product(TABLES, shared):
            if found := [x for x in models if self.files(table, x, dataset, config["seed"])]:
                lent[table][dataset] = found
        if not lent:
            raise InputError(
                f"baselines: {self.path} has no model's results on this config's data sets. "
                f"A data set needs the name that it has there: {', '.join(theirs['datasets'])}."
            )
        problems = list(dict.fromkeys(self._differences(config, lent)))
        if problems:
            title = f"The models of {self.path} can't be compared with this run's:"
            raise InputError("\n  ".join([title, *problems]))
        return dict(lent)

    def _differences(self, config: Config, lent: Mapping[str, Any]) -> Iterator[str]:
        theirs = self._config
        waiting = [(name, _FREE_KEYS) for table in lent.values() for name in table]
        for name, free in waiting:
            ours, other = (without_folders(x["datasets"][name]) for x in (config, theirs))
            keys = [key for key in ours | other if key not in free]
            changed = [key for key in keys if ours.get(key) != other.get(key)]
            yield from (_unlike(f"datasets.{name}.{x}", ours.get(x), other.get(x)) for x in changed)
            if not changed:
                parents = [(x, (*_FREE_KEYS, "box_points")) for x in parents_of(ours)]
                waiting += [each for each in parents if each not in waiting]
            is_drawn = "limit" in ours or parents_of(ours) or ours["kind"].startswith("demo")
            is_random = is_drawn or any(ours["box_points"]) or name in lent.get("stages", ())
            if is_random and config["seed"] not in seed_folders(theirs):
                yield _unlike("seed", config["seed"], theirs.get("seeds", theirs["seed"]))
        if "stages" in lent and config.get("limits", {}).get("stages"):
            fitting, other = (x["limits"]["stage_fitting"] for x in (config, theirs))
            yield from [_unlike("limits.stage_fitting", fitting, other)] * (fitting != other)
        models = {x for table in lent.values() for names in table.values() for x in names}
        for name in sorted(models & listed_models(config)):
            record = read_weights(self.path, name)
            # Early bundles have the revision in their config alone.
            asked = {"revision": theirs["models"].get(name, {}).get("revision")}
            if not _is_same_model(config["models"][name], record | asked):
                yield (
                    f"models.{name}: the baselines have other weights or code under this name, "
                    f"from {record.get('source', 'an unknown source')}. Give yours another name"
                )


def listed_models(config: Config) -> set[str]:
    """Return the models that a config asks to have scored."""
    limits, prompting = config.get("limits", {}), config.get("prompting", {})
    sections = limits, limits.get("held_out", {}), config.get("leaderboard", {})
    lists = *(x.get("models", []) for x in sections), *limits.get("stages", {}).values()
    others = filter(None, [prompting.get("model"), *prompting.get("model_for", {}).values()])
    return {*chain(*lists), *others}


def _unlike(key: str, ours: Any, theirs: Any) -> str:
    here, there = ("not set" if each is None else json.dumps(each) for each in (ours, theirs))
    return f"{key}: it is {here} here, but {there} there"


def _is_same_model(entry: Mapping[str, Any], record: Mapping[str, Any]) -> bool:
    if "class" in entry:
        return digest_class(entry) == record.get("sha256")
    path = Path(entry["weights"]).expanduser()
    if (file := path / "model.safetensors" if path.is_dir() else path).is_file():
        return digest_file(file) == (record.get("tuned_sha256") or record.get("sha256"))
    revisions = None, record.get("revision"), record.get("commit")
    is_same_source = record.get("source") in (entry["weights"], without_folders(entry["weights"]))
    return is_same_source and entry.get("revision") in revisions
