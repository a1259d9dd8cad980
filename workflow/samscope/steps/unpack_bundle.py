"""Lay a bundle's tidy tables where the rules that made them would have."""

import zipfile
import zlib
from pathlib import Path

from samscope.errors import InputError
from samscope.planning.bundle import read_manifest
from samscope.storage import atomic


def run(bundle: Path, *, results: str) -> None:
    with zipfile.ZipFile(bundle) as archive:
        for name in read_manifest(bundle)["files"]:
            try:
                content = archive.read(name)
            except (KeyError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"bundle: {bundle} is damaged: {error}") from error
            with atomic(Path(results, name)) as draft:
                draft.write_bytes(content)
