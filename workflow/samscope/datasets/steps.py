"""The steps that fetch raw folders, and that read or generate object sets."""

from pathlib import Path
from typing import Any

from samscope.core.file_io import read_json, write_json, write_text
from samscope.core.hashing import digest_file, fingerprint, list_checksums
from samscope.core.locks import waiting_lock
from samscope.core.messages import on_terminal
from samscope.core.table_files import write_csv
from samscope.datasets.demo_scenes import generate_demo_set
from samscope.datasets.download import download_archives
from samscope.datasets.object_set import Shard, read_skipped, write_object_set
from samscope.datasets.reading import import_shard


def fetch_source(
    out: Path,
    checksums: Path,
    *,
    folder: str,
    listed_as: str,
    also: list[str],
    archives: list[dict[str, str]],
    downloads: int,
) -> dict[str, Any]:
    """Download a raw folder unless it exists, and record where it is and each file's hash."""
    root = Path(folder)
    if archives and not root.exists():
        # Runs may share a data folder. The second waits, and then finds the files there.
        with waiting_lock(root.with_name(f".{root.name}.lock")), on_terminal():
            if not root.exists():
                download_archives(archives, root)
    # Snakemake ignores a newer input whose content is the same, so this must change with the files.
    files = fingerprint(root, *map(Path, also))
    write_json(out, {"folder": folder, "fingerprint": files, "downloads": downloads})
    tops = {root: Path(listed_as)} | {Path(path): Path(Path(path).name) for path in also}
    write_text(checksums, "".join(list_checksums(top, name) for top, name in tops.items()))
    return {"data": {checksums.stem: digest_file(checksums)}}


def import_dataset(
    source: Path, out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    """Read one shard of a raw data set as an object set."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        import_shard(Path(read_json(source)["folder"]), dataset, part, seed, writer)


def list_skipped(object_sets: list[Path], out: Path) -> None:
    """List every file and object that a data set left out, with the reason."""
    write_csv(out, read_skipped(*object_sets))


def generate_demo(out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int) -> None:
    """Draw one shard of a demo data set."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        generate_demo_set(dataset, part, seed, writer)
