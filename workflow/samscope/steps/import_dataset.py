"""Read one shard of a raw data set as an object set."""

from pathlib import Path
from typing import Any

from samscope.datasets.importing import import_shard
from samscope.datasets.object_set import write_object_set
from samscope.shards import Shard
from samscope.storage import read_json


def run(
    source: Path, out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        import_shard(Path(read_json(source)["folder"]), dataset, part, seed, writer)
