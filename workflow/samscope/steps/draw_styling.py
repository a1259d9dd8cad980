"""Make one of the galleries of the controlled texture experiment."""

from pathlib import Path

from samscope.datasets.object_set import read_variants
from samscope.errors import InputError
from samscope.report import styling_galleries
from samscope.report.figures import save_figure

_GALLERIES = {
    "figure6": styling_galleries.stages,
    "figure7": styling_galleries.intensities,
    "figure11": styling_galleries.more_examples,
}


def run(composites: list[Path], styled: list[Path], figure: Path, *, name: str) -> None:
    if not (objects := list(read_variants(*composites, *styled).values())):
        raise InputError("No object came through the texture experiment. skipped/ says why.")
    drawing, note = _GALLERIES[name](objects)
    labels = [picture.stand_ins for variants in objects for picture in variants.values()]
    save_figure(drawing, figure, labels, note)
