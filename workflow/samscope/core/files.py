"""Walking raw folders, and noticing when they change."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

# Left in a folder that we downloaded, holding the fingerprint that it then had.
DOWNLOAD_STAMP = ".samscope-download"
# An audit's output may lie among its images, and is no part of them.
AUDIT_WORK = ".samscope"
AUDIT_OUTPUTS = ("objects.csv", "scores.csv", "skipped.csv", "report.html")


def walk_files(folder: Path) -> Iterator[Path]:
    """Every file, through linked folders too, except for links back to a folder above."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        ours = (AUDIT_WORK, *AUDIT_OUTPUTS) if AUDIT_WORK in folders else ()
        folders[:] = [
            name
            for name in folders
            if name not in ours and not here.is_relative_to((here / name).resolve())
        ]
        yield from (Path(parent, name) for name in names if name not in ours)


def is_hidden(relative: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative.parts)


def printable(text: str) -> str:
    """A file's name, with any bytes that aren't UTF-8 written as escapes."""
    return os.fsencode(text).decode(errors="backslashreplace")


def fingerprint(*files_or_folders: Path) -> str:
    """Changes when a file is added, removed, renamed or edited. It reads no file."""
    digest = hashlib.sha256()
    for top in files_or_folders:
        for path in sorted(walk_files(top), key=str) if top.is_dir() else [top]:
            relative = path.relative_to(top)
            if not is_hidden(relative) and path.exists():
                status = path.stat()
                digest.update(repr((str(relative), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]
