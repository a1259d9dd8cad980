"""Generate one shard of a demo data set."""

from pathlib import Path
from typing import Any

from samscope.datasets.object_set import write_object_set
from samscope.shards import Shard
from samscope.synthesis.demo import generate_demo_set


def run(out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        generate_demo_set(dataset, part, seed, writer)
