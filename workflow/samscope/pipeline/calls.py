"""How a rule tells launch.py which step to run, and the hash that notices changes to its code."""

import json
import shlex
from collections.abc import Callable
from typing import Any

from samscope.core.code_hash import code_hash
from samscope.pipeline.plan import as_list

STEPS: set[str] = set()


def call(
    address: str, *, covers: Callable[[Any], str] | None = None, **settings: Any
) -> Callable[[Any], str]:
    """Return a rule's `call` param: the step at "module:name", its settings and its code's hash.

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
    """Return a rule's `files` param: each named input and output, as a flag of that name."""
    words = []
    for name, files in (*input.items(), *output.items()):
        words.append(f"--{name}")
        words += [f"./{path}" if path.startswith("-") else path for path in as_list(files)]
    return shlex.join(words)
