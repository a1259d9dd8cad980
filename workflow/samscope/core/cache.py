"""Costly results on disk, each under a hash of everything that it was made from.

No rule declares these files, so Snakemake never deletes them. A job that runs again, for whatever
reason, makes only the entries whose inputs have changed.
"""

import gzip
import hashlib
import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from samscope.core.file_io import atomic

T = TypeVar("T")
Arrays: TypeAlias = dict[str, NDArray[Any]]

# Both formats carry a checksum, so these cover a damaged entry as well as a missing one.
_UNREADABLE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)


class Cache:
    """A folder of results. `made` counts those that weren't found in it.

    A key is a list of JSON values: digests of the inputs, the settings, and a `code_hash`.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.made = 0

    def holds_rows(self, key: Sequence[Any]) -> bool:
        return self._path(key, ".json.gz").exists()

    def rows(
        self, key: Sequence[Any], make: Callable[[], list[dict[str, Any]]]
    ) -> list[dict[str, Any]]:
        """Load the rows under `key`, or make and save them if they are missing or damaged."""
        return self._entry(self._path(key, ".json.gz"), make, _read_rows, _write_rows)

    def arrays(self, key: Sequence[Any], make: Callable[[], Arrays]) -> Arrays:
        """Load the arrays under `key`, or make and save them if they are missing or damaged."""
        return self._entry(self._path(key, ".npz"), make, _read_arrays, _write_arrays)

    def _entry(
        self,
        path: Path,
        make: Callable[[], T],
        read: Callable[[Path], T],
        write: Callable[[Path, T], None],
    ) -> T:
        with suppress(*_UNREADABLE):
            return read(path)
        value = make()
        with atomic(path, shared=True) as draft:
            write(draft, value)
        self.made += 1
        return value

    def _path(self, key: Sequence[Any], suffix: str) -> Path:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:32]
        return self._folder / f"{digest}{suffix}"


def _read_rows(path: Path) -> list[dict[str, Any]]:
    return list(json.loads(gzip.decompress(path.read_bytes())))


def _write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    path.write_bytes(gzip.compress(json.dumps(rows, default=np.generic.item).encode()))


def _read_arrays(path: Path) -> Arrays:
    with np.load(path) as archive:
        return dict(archive)


def _write_arrays(path: Path, arrays: Arrays) -> None:
    if objects := [name for name, array in arrays.items() if array.dtype.hasobject]:
        raise TypeError(f"{objects[0]} holds Python objects, which couldn't be loaded again.")
    np.savez_compressed(path, **arrays)  # type: ignore[arg-type]
