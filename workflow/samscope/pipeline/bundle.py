"""What a bundle holds, and the config of a run that starts from one."""

import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.paths import without_home

MANIFEST = "bundle.json"
BUNDLE_FORMAT = 1
_DEFAULT_RESULTS = "results/from_bundle"
# Plain names below the results folder, so that unpacking can write nowhere else.
_FILE_NAME = re.compile(r"(\w+/)+\w[\w.]*")


def read_manifest(bundle: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(bundle) as archive:
            manifest: dict[str, Any] = json.loads(archive.read(MANIFEST))
        if manifest["format"] > BUNDLE_FORMAT:
            raise ValueError("it is from a later samscope. Upgrade to read it")
        if odd := [name for name in manifest["files"] if not _FILE_NAME.fullmatch(name)]:
            raise ValueError(f"it lists the file {odd[0]!r}")
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"bundle: {bundle} can't be read as a bundle: {error}") from error
    return manifest


def open_bundle(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The bundle's config under the user's own keys, and its files. Without one, no change."""
    if "bundle" not in config:
        return dict(config), []
    manifest = read_manifest(Path(str(config["bundle"])).expanduser())
    merged = {**manifest["config"], "results_dir": _DEFAULT_RESULTS, **config}
    if Path(str(merged["results_dir"]), "object_sets").expanduser().exists():
        raise InputError(
            f"results_dir: {merged['results_dir']} holds a run of its own, whose results the "
            "bundle's would replace. Name another folder."
        )
    return merged, manifest["files"]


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
