"""Make one of the Limits paper's galleries."""

from pathlib import Path
from typing import Any

from samscope.analysis.results import Results
from samscope.datasets.object_set import read_object_set
from samscope.report import limits_galleries
from samscope.report.figures import save_figure

_GALLERIES = {
    "figure1": limits_galleries.failures,
    "figure2": limits_galleries.sources,
    "figure3": limits_galleries.by_tree_likeness,
    "figure9": limits_galleries.by_separability,
    "figure12": limits_galleries.texture_variants,
}


def run(
    object_sets: list[Path],
    shapes: list[Path],
    textures: list[Path],
    scores: list[Path],
    votes: list[Path],
    figure: Path,
    *,
    name: str,
    cast: dict[str, Any],
) -> None:
    results = Results(**cast, shapes=shapes, textures=textures, scores=scores, votes=votes)
    pictures = {(p.dataset, p.image): p for p in read_object_set(*object_sets)}
    drawing = _GALLERIES[name](results, pictures)
    save_figure(drawing.figure, figure, drawing.shown["stand_ins"], drawing.note)
