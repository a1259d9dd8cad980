"""Download a raw data set unless its folder exists, and record where it is."""

from pathlib import Path

from samscope.datasets.download import download_archives
from samscope.files import fingerprint
from samscope.progress import on_terminal
from samscope.storage import write_json


def run(out: Path, *, folder: str, archives: list[dict[str, str]]) -> None:
    if not Path(folder).exists():
        with on_terminal():
            download_archives(archives, Path(folder))
    # Snakemake ignores a newer input whose content is the same, so this must change with the files.
    write_json(out, {"folder": folder, "fingerprint": fingerprint(Path(folder))})
