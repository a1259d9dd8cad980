"""The steps that score the Limits paper's prompt, with a SAM or with a user's own class."""

from pathlib import Path
from typing import Any

from samscope.core.messages import track
from samscope.core.table_files import write_table
from samscope.datasets.object_set import read_object_set
from samscope.inference.custom_model import load_class
from samscope.methods.evaluation import Counts, Options, Segmenter, evaluate
from samscope.methods.prompts import box_and_points
from samscope.methods.registry import Method


def score_boxes(
    object_set: Path,
    weights: Path,
    embedded: Path,
    out: Path,
    *,
    points: list[int],
    seed: int,
    device: str,
) -> None:
    """Score each object's box, with `points` inclusion and exclusion points."""
    from samscope.inference.cached_sam import CachedSam  # A user's own env may have no torch.

    _score(CachedSam.load(weights, [embedded], device), object_set, out, points, seed)


def score_boxes_of_class(
    object_set: Path,
    weights: Path,
    out: Path,
    *,
    entry: dict[str, Any],
    cache_dir: str | None,
    points: list[int],
    seed: int,
) -> None:
    """Score the same prompts with a user's own class, which also encodes the images."""
    _score(load_class(weights, entry, cache_dir), object_set, out, points, seed)


def _score(model: Segmenter, object_set: Path, out: Path, points: list[int], seed: int) -> None:
    method = Method("box+{}/{}".format(*points) if any(points) else "box", box_and_points)
    records = track(read_object_set(object_set), f"decode with {model.name}")
    write_table(
        out, evaluate(records, method, model, Options(Counts(*points), seed), keep="oracle")
    )
