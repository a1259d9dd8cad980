"""Make the Prompting paper's Figure 4, and the table of its numbers."""

from pathlib import Path

from samscope.analysis.cells import to_table
from samscope.analysis.decoding import decode_performance
from samscope.analysis.estimates import Bootstrap
from samscope.progress import track
from samscope.report.decoding import R_SQUARED_FLOOR, decoding_figure
from samscope.report.figures import save_figure
from samscope.report.spreadsheet import write_csv
from samscope.storage import read_table


def run(features: list[Path], figure: Path, numbers: Path, *, resamples: int, seed: int) -> None:
    bootstrap = Bootstrap(resamples, seed)
    table = to_table(
        cell
        for path in track(features, "regressions")
        for cell in decode_performance(read_table(path), bootstrap)
    )
    write_csv(numbers, table)
    note = f"R² is cut off at {R_SQUARED_FLOOR}. The CSV file has intervals, and explains each n/a."
    save_figure(decoding_figure(table), figure, table["stand_ins"], note)
