"""The steps that measure each object, which together give the `objects` table."""

from pathlib import Path
from typing import Any

from samscope.core.cache import Cache
from samscope.core.messages import track
from samscope.core.table_files import write_table
from samscope.datasets.object_set import read_object_set
from samscope.measures import objects


def measure_shapes(object_set: Path, out: Path, *, settings: dict[str, Any], seed: int) -> None:
    """Measure each object's size and tree-likeness."""
    records = track(read_object_set(object_set), "tree-likeness")
    write_table(out, objects.measure_shapes(records, settings, seed))


def measure_textures(
    object_set: Path,
    weights: Path,
    out: Path,
    *,
    settings: dict[str, Any],
    cache_dir: str,
    seed: int,
) -> None:
    """Measure how well each object's texture can be told from its surroundings'."""
    # The shapes are measured where there is no torch.
    from samscope.models.resnet import ResNetStem
    from samscope.models.weights import Weights

    stem, measured = ResNetStem(Weights.from_record(weights)), Cache(Path(cache_dir))
    records = read_object_set(object_set)
    write_table(
        out,
        objects.measure_textures(track(records, "separability"), stem, settings, seed, measured),
    )
    print(f"Measured {measured.made} of {len(records)} images.")
