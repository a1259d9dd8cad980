"""Put the tidy tables in one file, with the config and records of the runs that made them."""

import json
import zipfile
from pathlib import Path
from typing import Any

from samscope.planning.bundle import BUNDLE_FORMAT, MANIFEST
from samscope.storage import atomic


def run(files: list[Path], out: Path, *, config: dict[str, Any]) -> None:
    results = out.parent
    names = sorted({file.relative_to(results).as_posix() for file in files})
    records = [*results.glob("weights/[!.]*.json"), *results.glob("runs/[!.]*.json")]
    manifest = {"format": BUNDLE_FORMAT, "config": config, "files": names}
    with atomic(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, indent=2))
        for name in names:
            archive.write(results / name, name)
        for record in sorted(records):
            archive.write(record, f"provenance/{record.relative_to(results)}")
