"""Stable hashes: of names, for seeds that no order of work changes, and of files, to see edits."""

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from samscope.core.paths import is_hidden, walk_files

if TYPE_CHECKING:
    from numpy.random import Generator


def stable_hash(*parts: str | int) -> int:
    """Hash values to a 64-bit number that is the same in every process."""
    digest = hashlib.sha256(json.dumps(parts).encode()).digest()
    return int.from_bytes(digest[:8])


def derive_rng(seed: int, dataset: str, image: str, object_name: str, purpose: str) -> "Generator":
    """Return a random generator for one purpose on one object, whatever else the run draws."""
    from numpy.random import default_rng  # The Snakefile imports this module, and has no NumPy.

    return default_rng(stable_hash(seed, dataset, image, object_name, purpose))


def fingerprint(*files_or_folders: Path) -> str:
    """Hash the files' names, sizes and times, so that any change shows without reading them."""
    digest = hashlib.sha256()
    for top in files_or_folders:
        for path in sorted(walk_files(top), key=str) if top.is_dir() else [top]:
            relative = path.relative_to(top)
            if not is_hidden(relative) and path.exists():
                status = path.stat()
                # A copy can keep a file's size and time of writing, but not its time of change.
                times = status.st_mtime_ns, status.st_ctime_ns
                digest.update(repr((str(relative), status.st_size, times)).encode())
    return digest.hexdigest()[:16]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def list_checksums(top: Path, name: Path) -> str:
    """List the hashes of a file, or of a folder's files, as `sha256sum` would under that name."""
    files = sorted(walk_files(top), key=str) if top.is_dir() else [top]
    return "".join(
        f"{digest_file(path)}  {name / path.relative_to(top)}\n"
        for path in files
        if not is_hidden(path.relative_to(top)) and path.is_file() and os.access(path, os.R_OK)
    )
