"""Records and tidy tables, each of which carries a format version."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from samscope.core.atomic import atomic, write_text
from samscope.core.errors import InputError

FORMAT_VERSION = 1
_VERSION_KEY = b"samscope_format"


def write_json(path: Path, record: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT_VERSION, **record}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    record: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
    check_version(path, record.pop("format"))
    return record


def write_table(path: Path, frame: pd.DataFrame) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    with atomic(path) as draft:
        pq.write_table(table.replace_schema_metadata({_VERSION_KEY: str(FORMAT_VERSION)}), draft)


def read_table(path: Path) -> pd.DataFrame:
    table = pq.ParquetFile(path).read()
    check_version(path, int(table.schema.metadata[_VERSION_KEY]))
    frame: pd.DataFrame = table.to_pandas()
    return frame


def read_shards(paths: Sequence[Path], order: Sequence[str]) -> pd.DataFrame:
    """Join shards in an order that doesn't depend on how the rows were sharded."""
    frames = [read_table(path) for path in paths]
    # An empty shard's columns have no types, and would blur those of the others.
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled).sort_values(list(order), kind="stable", ignore_index=True)


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a later samscope. Upgrade to read it.")
