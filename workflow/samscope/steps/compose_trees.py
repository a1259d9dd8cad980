"""Generate one shard of the synthetic tree-like set."""

from pathlib import Path
from typing import Any

from samscope.datasets.object_set import read_object_set, write_object_set
from samscope.shards import Shard
from samscope.synthesis.trees import compose_trees


def run(
    masks: list[Path],
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    seed: int,
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        compose_trees(
            read_object_set(*masks),
            read_object_set(*textures),
            part,
            writer,
            seed=seed,
            texture_pairs=dataset["texture_pairs"],
            min_component=dataset["min_component"],
        )
