"""Getting a network's weights."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.json_files import write_json
from samscope.core.progress import on_terminal
from samscope.models.weights import find_weights


def fetch_weights(out: Path, *, model: str, entry: dict[str, Any]) -> None:
    try:
        with on_terminal():
            found = find_weights(model, entry.pop("weights"), **entry)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))
