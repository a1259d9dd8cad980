"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from samscope.core.atomic import write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    text_columns = frame.select_dtypes(exclude="number").columns
    safe = frame.assign(**{column: frame[column].map(_as_text) for column in text_columns})
    # A field is quoted only for the characters that end a line, so both are given, and one dropped.
    text = safe.to_csv(index=False, float_format="%.6g", lineterminator="\r\n")
    write_text(path, re.sub(r'("[^"]*")|\r(?=\n)', lambda match: match[1] or "", text))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
