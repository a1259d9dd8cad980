"""Walking raw folders, and noticing when they change."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Left in a folder that we downloaded, holding the fingerprint that it then had.
DOWNLOAD_STAMP = ".samscope-download"
# Our own outputs may lie among a user's images, and are no part of them.
AUDIT_WORK = ".samscope"
SEGMENT_RECORD = f"{AUDIT_WORK}/segment.json"
CONTACT_SHEET = "contact_sheet.png"
AUDIT_OUTPUTS = ("objects.csv", "scores.csv", "skipped.csv", "answer.json", "report.html")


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
        yield from (Path(parent, name) for name in names if name not in (*ours, CONTACT_SHEET))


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
                # A copy can keep a file's size and time of writing, but not its time of change.
                times = status.st_mtime_ns, status.st_ctime_ns
                digest.update(repr((str(relative), status.st_size, times)).encode())
    return digest.hexdigest()[:16]


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def without_home(text: str) -> str:
    """With ~ for the user's home folder, whose name is no part of results that are shared."""
    for home in {str(Path.home()), str(Path.home().resolve())} - {"/"}:
        text = re.sub(rf"(?<![\w.~/-]){re.escape(home)}(?![\w.-])", "~", text)
    return text


def set_aside(path: Path) -> None:
    """Hide a damaged file or folder, so that it is made again. An earlier one gives way."""
    hidden = path.with_name(f".{path.name}.damaged")
    if hidden.is_dir():
        shutil.rmtree(hidden)
    with suppress(FileNotFoundError):  # Another job may have found it first.
        path.replace(hidden)
