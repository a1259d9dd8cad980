"""Small records as JSON, and the format version that every stored file carries."""

import json
from pathlib import Path
from typing import Any

from samscope.core.atomic import write_text
from samscope.core.errors import DamagedFileError, InputError

FORMAT_VERSION = 1


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT_VERSION, **record}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a record that `write_json` wrote, and refuse one of a later format."""
    try:
        record = dict(json.loads(path.read_bytes()))
        version = int(record.pop("format"))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(path, error) from error
    check_version(path, version)
    return record


def check_version(path: Path, version: int, newest: int = FORMAT_VERSION) -> None:
    if version > newest:
        raise InputError(f"{path} has format {version}, from a later samscope. Upgrade to read it.")
