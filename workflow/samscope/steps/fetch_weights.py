"""Find or download one network's weights, and record where they are and their hash."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from samscope.errors import InputError
from samscope.models.weights import find_weights
from samscope.progress import on_terminal
from samscope.storage import write_json


def run(out: Path, *, model: str, entry: dict[str, Any]) -> None:
    try:
        with on_terminal():
            found = find_weights(model, entry.pop("weights"), **entry)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))
