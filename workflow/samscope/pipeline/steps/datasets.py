"""From raw folders to object sets."""

from pathlib import Path
from typing import Any

from samscope.core.file_io import read_json, write_json
from samscope.core.hashing import fingerprint
from samscope.core.locks import waiting_lock
from samscope.core.messages import on_terminal
from samscope.core.table_files import write_csv
from samscope.datasets.demo_scenes import generate_demo_set
from samscope.datasets.download import download_archives
from samscope.datasets.object_set import Shard, read_skipped, write_object_set
from samscope.datasets.reading import import_shard


def fetch_source(
    out: Path, *, folder: str, also: list[str], archives: list[dict[str, str]], downloads: int
) -> None:
    root = Path(folder)
    if archives and not root.exists():
        # Runs may share a data folder. The second waits, and then finds the files there.
        with waiting_lock(root.with_name(f".{root.name}.lock")), on_terminal():
            if not root.exists():
                download_archives(archives, root)
    # Snakemake ignores a newer input whose content is the same, so this must change with the files.
    files = fingerprint(root, *map(Path, also))
    write_json(out, {"folder": folder, "fingerprint": files, "downloads": downloads})


def import_dataset(
    source: Path, out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        import_shard(Path(read_json(source)["folder"]), dataset, part, seed, writer)


def list_skipped(object_sets: list[Path], out: Path) -> None:
    write_csv(out, read_skipped(*object_sets))


def generate_demo(out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int) -> None:
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        generate_demo_set(dataset, part, seed, writer)
