"""Records and tidy tables, each of which carries a format version."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from samscope.core.atomic import atomic, write_text
from samscope.core.errors import DamagedFileError, InputError

FORMAT_VERSION = 1
_VERSION_KEY = b"samscope_format"


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT_VERSION, **record}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = dict(json.loads(path.read_bytes()))
        version = int(record.pop("format"))
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedFileError(path, error) from error
    check_version(path, version)
    return record


def write_table(path: Path, frame: pd.DataFrame) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with atomic(path) as draft:
        pq.write_table(
            table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION)}),
            draft,
            write_page_checksum=True,
        )


def read_table(path: Path) -> pd.DataFrame:
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        version = int(table.schema.metadata[_VERSION_KEY])
    except (PermissionError, MemoryError):
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise DamagedFileError(path, error) from error
    check_version(path, version)
    frame: pd.DataFrame = table.to_pandas()
    return frame


def read_shards(paths: Sequence[Path], order: Sequence[str]) -> pd.DataFrame:
    return join_shards([read_table(path) for path in paths], order)


def join_shards(frames: Sequence[pd.DataFrame], order: Sequence[str]) -> pd.DataFrame:
    """In an order that doesn't depend on how the rows were sharded."""
    # An empty shard's columns have no types, and would blur those of the others.
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled).sort_values(list(order), kind="stable", ignore_index=True)


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a later samscope. Upgrade to read it.")
