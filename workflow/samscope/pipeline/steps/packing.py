"""A bundle: the tidy tables in one file, with the config and records of their runs."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from samscope.core.atomic import atomic
from samscope.core.errors import InputError
from samscope.core.files import without_home
from samscope.pipeline.bundle import BUNDLE_FORMAT, MANIFEST, read_manifest


def pack_bundle(files: list[Path], out: Path, *, config: dict[str, Any]) -> None:
    results = out.parent
    names = sorted({file.relative_to(results).as_posix() for file in files})
    records = [*results.glob("weights/[!.]*.json"), *results.glob("runs/[!.]*.json")]
    manifest = {"format": BUNDLE_FORMAT, "config": config, "files": names}
    with atomic(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, without_home(json.dumps(manifest, indent=2, ensure_ascii=False)))
        for name in names:
            archive.write(results / name, name)
        for record in sorted(records):
            text = json.dumps(json.loads(record.read_bytes()), indent=2, ensure_ascii=False)
            archive.writestr(f"provenance/{record.relative_to(results)}", without_home(text))


def unpack_bundle(bundle: Path, *, results: str) -> None:
    """Lay the tables where the rules that made them would have."""
    with zipfile.ZipFile(bundle) as archive:
        for name in read_manifest(bundle)["files"]:
            try:
                content = archive.read(name)
            except (KeyError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"bundle: {bundle} is damaged: {error}") from error
            with atomic(Path(results, name)) as draft:
                draft.write_bytes(content)
