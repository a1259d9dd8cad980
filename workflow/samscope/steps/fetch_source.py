"""Download a raw data set unless its folder exists, and record where it is."""

from pathlib import Path

from samscope.datasets.download import download_archives
from samscope.files import fingerprint
from samscope.locks import one_at_a_time
from samscope.progress import on_terminal
from samscope.storage import write_json


def run(
    out: Path, *, folder: str, also: list[str], archives: list[dict[str, str]], downloads: int
) -> None:
    root = Path(folder)
    if not root.exists():
        # Runs may share a data folder. The second waits, and then finds the files there.
        with one_at_a_time(root.with_name(f".{root.name}.lock")), on_terminal():
            if not root.exists():
                download_archives(archives, root)
    # Snakemake ignores a newer input whose content is the same, so this must change with the files.
    files = fingerprint(root, *map(Path, also))
    write_json(out, {"folder": folder, "fingerprint": files, "downloads": downloads})
