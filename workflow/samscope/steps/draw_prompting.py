"""Make one of the Prompting paper's galleries, from one data set."""

from pathlib import Path

from samscope.datasets.object_set import read_object_set
from samscope.prompting.trials import TRIAL_KEY
from samscope.report import prompting_galleries
from samscope.report.figures import save_figure
from samscope.scores import select
from samscope.storage import read_shards

_GALLERIES = {
    "figure2": prompting_galleries.strategies,
    "figure5": prompting_galleries.contrasting_prompts,
}


def run(
    object_sets: list[Path],
    trials: list[Path],
    figure: Path,
    *,
    name: str,
    references: dict[str, str],
) -> None:
    pictures = {picture.image: picture for picture in read_object_set(*object_sets)}
    rows = select(
        read_shards(trials, TRIAL_KEY).query("reported and inclusion == exclusion"), "first"
    )
    [clicks] = references.values()
    drawing = _GALLERIES[name](rows, pictures, clicks)
    save_figure(drawing.figure, figure, drawing.shown["stand_ins"], drawing.note)
