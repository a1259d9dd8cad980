"""The params from which a rule's shell command is made."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.core.paths import PACKAGE, PROJECT
from samscope.pipeline.plan import Plan, as_list

STEPS: set[str] = set()
_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "XDG_CACHE_HOME", "SAMSCOPE_CACHE")


def python_command(plan: Plan, deployment: Collection[str]) -> list[str]:
    """Return the words that start a job's Python, and let a container see the run's folders."""
    if not deployment:
        return [sys.executable]
    python = ["python", "-s"]  # This keeps out the packages in the user's home folder.
    if "apptainer" not in deployment:
        return python
    if "container" not in plan.config:
        raise InputError(
            "--sdm apptainer needs `container` in the config, which names an image that is built "
            f"from {PROJECT / 'envs/apptainer.def'}."
        )
    given = filter(None, os.environ.get("APPTAINER_BIND", "").split(","))
    os.environ["APPTAINER_BIND"] = ",".join(dict.fromkeys([*given, *_used_folders(plan)]))
    # Snakemake makes the working folder the container's home, where no cache of weights is.
    return ["env", f"HOME={Path.home()}", *python]


def _used_folders(plan: Plan) -> list[str]:
    """List the folders that jobs read or write. Those to be written are made if need be."""
    written = [plan.results, plan.cache, *map(Path, filter(None, map(os.getenv, _CACHE_VARIABLES)))]
    written += [each.folder.parent for each in plan.sources.values() if each.needs_download]
    written += [Path(plan.config["keep_in"]).parent] if "keep_in" in plan.config else []
    for folder in written:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
    read = [Path.home(), PACKAGE, PROJECT, plan.object_counts, *plan.bundles]
    read += [plan.baselines.path] if plan.baselines else []
    addresses = [*(each["class"] for each in plan.classes.values()), *plan.strategies.values()]
    read += [Path(address.rpartition(":")[0]).parent for address in addresses]
    read += [path for each in plan.sources.values() for path in (each.folder, *each.also)]
    read += [model.get("weights") for model in plan.config["models"].values()]
    paths = (Path(path).expanduser().absolute() for path in filter(None, [*written, *read]))
    found = {form for path in paths if path.exists() for form in (path, path.resolve())}
    return sorted(str(path) for path in found if found.isdisjoint(path.parents))


class Commands:
    """Makes the params of the command `{job} {step} --settings {settings} {files}`.

    Snakemake reruns a job whose params have changed, but ignores those that take the job's input or
    threads. `job` and `files` do, so a moved installation or another device reruns nothing.
    """

    def __init__(self, python: list[str], results: Path, device_flags: str) -> None:
        job = [*python, "-P", str(PACKAGE / "pipeline/job.py"), f"--results={results}"]
        self._job, self._device_flags = shlex.join(job), device_flags

    def step(self, address: str, covers: str = "", **settings: Any) -> dict[str, Callable]:
        """Return the params that call the function at "module:name" with these settings.

        A setting may be a function of the wildcards. `covers` is more text for the code's hash.
        """
        STEPS.add(function := f"samscope.{address}")

        def as_json(wildcards: Any) -> str:
            values = {key: x(wildcards) if callable(x) else x for key, x in settings.items()}
            return json.dumps(values, default=str)

        return {
            "job": lambda wildcards, threads: self._job,
            "step": lambda wildcards: function,
            "code": lambda wildcards: code_hash(*filter(None, [function, covers])),
            "settings": as_json,
            "files": self._files,
        }

    def _files(self, wildcards: Any, input: Any, output: Any, resources: Any) -> str:
        """Give each named input and output as flags, and the device if the rule asks for a GPU."""
        words = []
        for flag, named in (("--input", input), ("--output", output)):
            for name, files in named.items():
                paths = (f"./{path}" if path.startswith("-") else path for path in as_list(files))
                words += [flag, name, *paths]
        return shlex.join(words + self._device_flags.split() * hasattr(resources, "gpu"))
