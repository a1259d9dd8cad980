"""The `objects` table."""

from pathlib import Path
from typing import Any

from samscope.core.parquet import write_table
from samscope.core.progress import track
from samscope.core.store import Store
from samscope.datasets.object_set import read_object_set
from samscope.measures import objects


def measure_shapes(object_set: Path, out: Path, *, settings: dict[str, Any], seed: int) -> None:
    pictures = track(read_object_set(object_set), "tree-likeness")
    write_table(out, objects.measure_shapes(pictures, settings, seed))


def measure_textures(
    object_set: Path, weights: Path, out: Path, *, settings: dict[str, Any], store: str, seed: int
) -> None:
    # The shapes are measured where there is no torch.
    from samscope.models.texture_stem import TextureStem
    from samscope.models.weights import Weights

    stem, measured = TextureStem(Weights.from_record(weights)), Store(Path(store))
    pictures = read_object_set(object_set)
    write_table(
        out,
        objects.measure_textures(track(pictures, "separability"), stem, settings, seed, measured),
    )
    print(f"Measured {measured.made} of {len(pictures)} images.")
