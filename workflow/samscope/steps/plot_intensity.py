"""Make the Limits paper's Figure 8, and the table of its numbers."""

from pathlib import Path
from typing import Any

from samscope.analysis.cells import to_table
from samscope.analysis.estimates import Bootstrap
from samscope.analysis.intensity import by_intensity
from samscope.analysis.results import Results
from samscope.datasets.object_set import OBJECT_KEY
from samscope.report.figures import save_figure
from samscope.report.intensity import intensity_curves
from samscope.report.spreadsheet import write_csv
from samscope.storage import read_shards


def run(
    shapes: list[Path],
    textures: list[Path],
    scores: list[Path],
    transfers: list[Path],
    figure: Path,
    numbers: Path,
    *,
    cast: dict[str, Any],
    resamples: int,
    seed: int,
) -> None:
    results = Results(**cast, shapes=shapes, textures=textures, scores=scores)
    table = to_table(
        by_intensity(results, read_shards(transfers, OBJECT_KEY), Bootstrap(resamples, seed))
    )
    write_csv(numbers, table)
    notes = [f"Note: {note}." for note in table["note"].unique() if note]
    note = " ".join(
        [f"Means over {table['n'].max()} objects.", *(notes or ["Bands are 95% intervals."])]
    )
    save_figure(intensity_curves(table), figure, table["stand_ins"], note)
