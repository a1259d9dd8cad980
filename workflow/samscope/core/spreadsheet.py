"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from samscope.core.atomic import write_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, frame: pd.DataFrame) -> None:
    text_columns = frame.select_dtypes(exclude="number").columns
    safe = frame.assign(**{column: frame[column].map(_as_text) for column in text_columns})
    write_text(path, safe.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
