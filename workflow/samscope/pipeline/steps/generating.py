"""The demo's data sets, the synthetic trees and the branching shapes."""

from pathlib import Path
from typing import Any

from samscope.core.shards import Shard
from samscope.datasets.object_set import read_object_set
from samscope.datasets.writing import write_object_set
from samscope.synthesis import branching, trees
from samscope.synthesis.demo import generate_demo_set


def generate_demo(out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        generate_demo_set(dataset, part, seed, writer)


def compose_trees(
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
        trees.compose_trees(
            read_object_set(*masks),
            read_object_set(*textures),
            part,
            writer,
            seed=seed,
            texture_pairs=dataset["texture_pairs"],
            min_component=dataset["min_component"],
            draw=dataset["draw"],
        )


def compose_branching(
    textures: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        branching.compose_branching(read_object_set(*textures), part, writer, seed=seed, **dataset)
