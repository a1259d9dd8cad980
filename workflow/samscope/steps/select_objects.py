"""Choose one shard of the objects to style."""

from pathlib import Path
from typing import Any

from samscope.datasets.object_set import read_object_set, write_object_set
from samscope.shards import Shard
from samscope.styling.selection import select_objects


def run(
    sources: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        select_objects(read_object_set(*sources), part, writer, **dataset, seed=seed)
