"""Find or download one network's weights, and record where they are and their hash."""

from dataclasses import asdict
from pathlib import Path

from samscope.errors import InputError
from samscope.models.weights import find_weights
from samscope.storage import write_json


def run(out: Path, *, model: str, weights: str, revision: str | None) -> None:
    try:
        found = find_weights(model, weights, revision)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))
