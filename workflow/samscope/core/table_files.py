"""Reading and writing tables: versioned Parquet for the workflow, and CSV for people."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from samscope.core.errors import DamagedFileError
from samscope.core.file_io import FORMAT_VERSION, atomic, check_version, write_text

_VERSION_KEY = b"samscope_format"

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
    """Concatenate shards' tables in an order that doesn't depend on how the rows were sharded."""
    # An empty shard's columns have no types, and would blur those of the others.
    filled = [frame for frame in frames if len(frame)] or frames[:1]
    return pd.concat(filled).sort_values(list(order), kind="stable", ignore_index=True)


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    """Write a CSV file in which no text can pass for a formula in a spreadsheet."""
    text_columns = frame.select_dtypes(exclude="number").columns
    safe = frame.assign(**{column: frame[column].map(_as_text) for column in text_columns})
    # A field is quoted only for the characters that end a line, so both are given, and one dropped.
    text = safe.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
    write_text(path, re.sub(r'("[^"]*")|\r(?=\n)', lambda match: match[1] or "", text))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
