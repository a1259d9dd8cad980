"""Writing files and folders so that they appear whole or not at all, and versioned JSON records."""

import glob
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from samscope.core.errors import DamagedFileError, InputError

FORMAT_VERSION = 1
# In bytes. A file's name may have 255, and a draft's is longer than its file's.
_LONGEST_NAME = 200


@contextmanager
def atomic(path: Path, shared: bool = False) -> Iterator[Path]:
    """Yield a path at which to build a file or folder. It becomes `path` on success.

    A killed job's draft is removed, unless the path is `shared` with writers that may be alive.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    is_long = len(os.fsencode(path.name)) > _LONGEST_NAME
    name = hashlib.sha256(os.fsencode(path.name)).hexdigest() if is_long else path.name
    if not shared:
        for abandoned in path.parent.glob(f".{glob.escape(name)}.draft-*"):
            _remove(abandoned)
    draft = path.with_name(f".{name}.draft-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        # A full disk names no file, and a draft's name means nothing to the user.
        if error.errno and str(error.filename or draft) == str(draft):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        _remove(draft)


def remove_drafts(folder: Path) -> None:
    """Remove the drafts that killed jobs left below a folder, in which nobody may be writing."""
    for draft in list(folder.rglob(".*.draft-*")):
        _remove(draft)


def write_text(path: Path, text: str, shared: bool = False) -> None:
    with atomic(path, shared) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def set_aside(path: Path) -> None:
    """Rename a damaged file or folder to a hidden name, so that it is made again."""
    hidden = path.with_name(f".{path.name}.damaged")
    if hidden.is_dir():
        shutil.rmtree(hidden)
    with suppress(FileNotFoundError):  # Another job may have found it first.
        path.replace(hidden)


def write_json(path: Path, record: dict[str, Any], shared: bool = False) -> None:
    write_text(path, json.dumps({"format": FORMAT_VERSION, **record}, indent=2) + "\n", shared)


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
