"""How a rule tells launch.py what to run."""

import json
import shlex
from collections.abc import Callable
from typing import Any

from samscope.pipeline.code import code_hash
from samscope.pipeline.plan import as_list

STEPS: set[str] = set()


def call(
    address: str, *, covers: Callable[[Any], str] | None = None, **settings: Any
) -> Callable[[Any], str]:
    """A rule's `call`: the function at "module:name" below samscope, with its code's hash.

    A setting may be a function of the wildcards. `covers` gives more text for `code_hash`.
    """
    STEPS.add(address := f"samscope.{address}")

    def as_json(wildcards: Any) -> str:
        values = {
            key: each(wildcards) if callable(each) else each for key, each in settings.items()
        }
        code = code_hash(f"{address} {covers(wildcards)}" if covers else address)
        return json.dumps({"address": address, "code": code, "settings": values}, default=str)

    return as_json


def named_files(wildcards: Any, input: Any, output: Any) -> str:
    """A rule's `files`: each input and output that has a name, as a flag of that name."""
    words = []
    for name, files in (*input.items(), *output.items()):
        words += [
            f"--{name}",
            *(f"./{path}" if path.startswith("-") else path for path in as_list(files)),
        ]
    return shlex.join(words)
