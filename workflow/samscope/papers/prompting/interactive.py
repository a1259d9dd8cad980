"""The interactive-segmentation benchmark: scoring its simulated clicks."""

from pathlib import Path

from samscope.core.parquet import write_table
from samscope.core.progress import track
from samscope.datasets.object_set import read_object_set
from samscope.methods.evaluation import evaluate
from samscope.methods.options import Counts, Options
from samscope.methods.registry import CLICKS, METHODS
from samscope.methods.stored_sam import StoredSam
from samscope.papers.prompting.effort import GOALS, SCORED_AFTER


def score_refinement(
    object_set: Path, embedded: Path, weights: Path, out: Path, *, device: str
) -> None:
    model = StoredSam.load(weights, [embedded], device)
    options = Options(Counts(SCORED_AFTER, 0), goal=max(GOALS.values()))
    pictures = track(read_object_set(object_set), "refining clicks")
    write_table(out, evaluate(pictures, METHODS[CLICKS], model, options).assign(mask=""))
