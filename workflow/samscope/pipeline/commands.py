"""The params from which a rule's shell command is made."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from samscope.core.code_hash import code_hash
from samscope.core.paths import PACKAGE
from samscope.pipeline.plan import as_list

STEPS: set[str] = set()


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
