"""Walking raw folders, and noticing when they change."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

# Left in a folder that we downloaded, holding the fingerprint that it then had.
DOWNLOAD_STAMP = ".samscope-download"


def walk_files(folder: Path) -> Iterator[Path]:
    """Every file, through linked folders too, except for links back to a folder above."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [name for name in folders if not here.is_relative_to((here / name).resolve())]
        yield from (Path(parent, name) for name in names)


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


def fingerprint(folder: Path) -> str:
    """Changes when a file is added, removed, renamed or edited. It reads no file."""
    digest = hashlib.sha256()
    for path in sorted(walk_files(folder), key=str):
        relative = path.relative_to(folder)
        if not is_hidden(relative) and path.exists():
            status = path.stat()
            digest.update(repr((str(relative), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]
