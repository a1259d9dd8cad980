"""Downloading a data set's archives into a folder that appears whole or not at all."""

import gzip
import hashlib
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tqdm import tqdm

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.hashing import fingerprint
from samscope.core.messages import warn
from samscope.core.paths import DOWNLOAD_STAMP

_BROKEN = (EOFError, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile, zlib.error)
# Seconds to wait before each new try. A try that gets further starts this list again.
_PAUSES = (1, 5, 30, 120)
_TIMEOUT, _CHUNK = 60, 2**20


def download_archives(archives: Sequence[Mapping[str, str]], folder: Path) -> None:
    """Download each archive, verify any checksum, and unpack them all into `folder`."""
    # Whole and partial archives wait here, so that a failure or a kill doesn't cost them.
    waiting = folder.with_name(f".{folder.name}.archives")
    waiting.mkdir(parents=True, exist_ok=True)
    with atomic(folder) as draft:
        for number, archive in enumerate(archives):
            file = waiting / f"{number}-{PurePosixPath(archive['url']).name}"
            try:
                if not file.exists():
                    _download(archive["url"], file)
                _verify(file, archive.get("checksum"))
                _unpack(file, draft)
            except (OSError, HTTPException, ValueError, *_BROKEN) as error:
                raise InputError(
                    f"{archive['url']} couldn't be fetched: {error}\n"
                    f"Run the command again to resume it, or unpack it yourself into {folder}."
                ) from error
        (draft / DOWNLOAD_STAMP).write_text(fingerprint(draft), encoding="utf-8")
    shutil.rmtree(waiting)


def _download(url: str, file: Path) -> None:
    """Download a file, going on from where a dropped connection or an earlier run left it."""
    part = file.with_name(f"{file.name}.part")
    pauses, furthest = iter(_PAUSES), 0
    while True:
        try:
            _download_rest(url, part)
            break
        except (OSError, HTTPException) as error:
            if (size := part.stat().st_size if part.exists() else 0) > furthest:
                pauses, furthest = iter(_PAUSES), size
            is_refusal = isinstance(error, HTTPError) and error.code < 500
            if is_refusal or (pause := next(pauses, None)) is None:
                raise
            warn(f"{url} broke off: {error}. Trying again in {pause} s.")
            time.sleep(pause)
    part.replace(file)


def _download_rest(url: str, part: Path) -> None:
    # The last byte is asked for again, since a range that starts at a file's end is refused.
    start = max(part.stat().st_size - 1, 0) if part.exists() else 0
    request = Request(url, headers={"User-Agent": "samscope", "Range": f"bytes={start}-"})
    with urlopen(request, timeout=_TIMEOUT) as response, part.open("ab") as file:
        start *= response.status == HTTPStatus.PARTIAL_CONTENT  # Some servers send it all.
        file.truncate(start)
        total = response.length and start + response.length
        with tqdm(desc=part.stem, initial=start, total=total, unit="B", unit_scale=True) as bar:
            while chunk := response.read(_CHUNK):
                bar.update(file.write(chunk))
        if response.length:
            raise ConnectionError(f"{response.length:,} bytes never came")


def _verify(file: Path, checksum: str | None) -> None:
    if not checksum:
        return
    algorithm, expected = checksum.split(":")
    with file.open("rb") as content:
        actual = hashlib.file_digest(content, algorithm).hexdigest()
    if actual != expected:
        file.unlink()
        raise ValueError(f"its {algorithm} is {actual}, and not {expected}")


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
