"""List every file and object that a data set left out, with the reason."""

from pathlib import Path

from samscope.datasets.object_set import read_skipped
from samscope.report.spreadsheet import write_csv


def run(object_sets: list[Path], out: Path) -> None:
    write_csv(out, read_skipped(*object_sets))
