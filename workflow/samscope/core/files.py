"""Walking raw folders, and noticing when they change."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from samscope.core.paths import (
    AUDIT_OUTPUTS,
    CONTACT_SHEET,
    WORK_FOLDER,
    is_hidden,
)


def walk_files(folder: Path) -> Iterator[Path]:
    """Yield each file below a folder but our own outputs, following links that don't loop."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        ours = (WORK_FOLDER, *AUDIT_OUTPUTS) if WORK_FOLDER in folders else ()
        folders[:] = [
            name
            for name in folders
            if name not in ours and not here.is_relative_to((here / name).resolve())
        ]
        yield from (Path(parent, name) for name in names if name not in (*ours, CONTACT_SHEET))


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
