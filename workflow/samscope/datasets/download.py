"""Downloading a data set's archives into a folder that appears whole or not at all."""

import gzip
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import pooch

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.hashing import fingerprint
from samscope.core.paths import DOWNLOAD_STAMP

_BROKEN = (EOFError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error)


def download_archives(archives: Sequence[Mapping[str, str]], folder: Path) -> None:
    """Download each archive, verify any checksum, and unpack them all into `folder`."""
    # Checked archives wait here, so that a failure in a later one doesn't cost them.
    waiting = folder.with_name(f".{folder.name}.archives")
    with atomic(folder) as draft:
        for archive in archives:
            try:
                file = pooch.retrieve(
                    archive["url"], archive.get("checksum"), path=waiting, progressbar=True
                )
                _unpack(Path(file), draft)
            except (OSError, ValueError, *_BROKEN) as error:
                raise InputError(
                    f"{archive['url']} couldn't be fetched: {error}\n"
                    f"If you can get it another way, unpack it into {folder}."
                ) from error
        (draft / DOWNLOAD_STAMP).write_text(fingerprint(draft), encoding="utf-8")
    shutil.rmtree(waiting)


def _unpack(file: Path, folder: Path) -> None:
    """Unpack an archive. Nothing is written outside `folder`, whatever names and links it holds."""
    try:
        if file.suffix == ".zip":
            with zipfile.ZipFile(file) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(file) as tarred:
                # We read no link, and iShape's may point at its makers' own disk.
                members = (member for member in tarred if member.isfile() or member.isdir())
                tarred.extractall(folder, members, filter="data")
    except _BROKEN:
        file.unlink()  # Without a checksum, a broken archive would be taken up again.
        raise
