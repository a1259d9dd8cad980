"""A bundle that holds numbers alone, and grows as the parts of a long run finish."""

import json
import tempfile
import zipfile
from pathlib import Path, PurePath
from typing import Any

from samscope.core.errors import InputError
from samscope.core.file_io import atomic, read_json
from samscope.core.prompts import PROMPT_COLUMNS
from samscope.core.table_files import read_table, write_table
from samscope.pipeline.bundle import BUNDLE_FORMAT, MANIFEST, read_manifest

# Weights are compared by their hashes, since another machine may have them elsewhere.
_MAY_CHANGE = ("models", "resamples")


def keep_numbers(files: list[Path], *, bundle: str, results: str, config: dict[str, Any]) -> None:
    path, folder, config = Path(bundle).expanduser(), Path(results), _without_folders(config)
    contents = {file.relative_to(folder).as_posix(): _numbers_of(file) for file in files}
    records = {
        f"provenance/weights/{file.name}": json.dumps(_without_folders(read_json(file))).encode()
        for file in folder.glob("weights/[!.]*.json")
    }
    names, entries = set(contents), contents | records
    if path.exists():
        manifest = read_manifest(path)
        with zipfile.ZipFile(path) as archive:
            earlier = {name: archive.read(name) for name in archive.namelist()}
        _require_same_run(path, manifest["config"], config, earlier, records)
        names, entries = names | set(manifest["files"]), earlier | entries
    manifest = {"format": BUNDLE_FORMAT, "config": config, "files": sorted(names)}
    entries[MANIFEST] = json.dumps(manifest, indent=2, ensure_ascii=False).encode()
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name in sorted(entries):  # With no dates, the same numbers give the same file.
            archive.writestr(zipfile.ZipInfo(name), entries[name], zipfile.ZIP_DEFLATED)
    print(f"Kept {len(contents)} files. The bundle now holds {len(names)}.")


def _numbers_of(file: Path) -> bytes:
    if file.suffix != ".parquet":
        return file.read_bytes()
    numbers = read_table(file).drop(columns=["mask", *PROMPT_COLUMNS], errors="ignore")
    with tempfile.TemporaryDirectory() as scratch:
        write_table(copy := Path(scratch, file.name), numbers)
        return copy.read_bytes()


def _without_folders(value: Any) -> Any:
    """Of each absolute path, only the last name is left."""
    if isinstance(value, dict):
        return {key: _without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    is_path = isinstance(value, str) and value.startswith(("/", "~"))
    return PurePath(value).name if is_path else value


def _require_same_run(
    bundle: Path,
    old: dict[str, Any],
    new: dict[str, Any],
    earlier: dict[str, bytes],
    records: dict[str, bytes],
) -> None:
    changed = [
        key for key in old if key not in _MAY_CHANGE and not _extends(new.get(key), old[key])
    ]
    changed += [
        f"models.{Path(name).stem}"
        for name in records.keys() & earlier.keys()
        if json.loads(records[name])["sha256"] != json.loads(earlier[name])["sha256"]
    ]
    if changed:
        raise InputError(
            f"keep_in: {bundle} is from a run with other `{changed[0]}`. Name another file."
        )


def _extends(new: Any, old: Any) -> bool:
    """A section may gain entries, and its list of models may grow. The rest must stay."""
    if isinstance(new, dict) and isinstance(old, dict):
        grown = new | ({"models": new["models"][: len(old["models"])]} if "models" in old else {})
        return all(grown.get(key) == value for key, value in old.items())
    return bool(new == old)
