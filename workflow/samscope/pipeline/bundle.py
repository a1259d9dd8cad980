"""Bundles: zip files of tidy tables, from which every table and plot can be rebuilt."""

import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from samscope.core.errors import InputError
from samscope.core.file_io import atomic, read_json
from samscope.core.paths import without_home
from samscope.pipeline.provenance import Provenance, read_provenance, write_provenance

MANIFEST = "bundle.json"
BUNDLE_FORMAT = 1
# What made each file. Bundles of the first releases have no such entry.
PARTS = "provenance/parts.json"
_DEFAULT_RESULTS = "results/from_bundle"
# Plain names of data files, so that a bundle can bring no code or page, and write nowhere else.
_FILE_NAME = re.compile(
    r"(?!(tables|figures|cache)/)(\w+/)+\w[\w.]*\.(parquet|csv|sha256|safetensors)"
)
# Weights are compared by their hashes, since another machine may have them elsewhere.
_MAY_CHANGE = ("models", "names", "resamples", "borrowed")


def read_manifest(bundle: Path, key: str = "bundle") -> dict[str, Any]:
    """Read a bundle's format, its config and the names of its files."""
    try:
        with zipfile.ZipFile(bundle) as archive:
            manifest: dict[str, Any] = json.loads(archive.read(MANIFEST))
        if manifest["format"] > BUNDLE_FORMAT:
            raise ValueError("it is from a later samscope. Upgrade to read it")
        if odd := [name for name in manifest["files"] if not _FILE_NAME.fullmatch(name)]:
            raise ValueError(f"it lists the file {odd[0]!r}")
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{key}: {bundle} can't be read as a bundle: {error}") from error
    return manifest


def read_parts(bundle: Path) -> dict[str, Provenance]:
    """Read what made each of a bundle's files."""
    with zipfile.ZipFile(bundle) as archive:
        return json.loads(archive.read(PARTS)) if PARTS in archive.namelist() else {}


def read_weights(bundle: Path, model: str) -> dict[str, Any]:
    """Read the source and the hash of a model's weights, as far as a bundle has them."""
    with zipfile.ZipFile(bundle) as archive:
        name = f"provenance/weights/{model}.json"
        record = json.loads(archive.read(name)) if name in archive.namelist() else {}
    made_with = (part.get("weights", {}) for part in read_parts(bundle).values())
    return dict(record | next((each[model] for each in made_with if model in each), {}))


def open_bundles(
    config: Mapping[str, Any], local_keys: Sequence[str]
) -> tuple[dict[str, Any], dict[Path, list[str]]]:
    """Return the config merged over those of the bundles that it names, and each one's files.

    A later bundle adds the sections, models and data sets that the earlier ones lack. No bundle
    can set the `local_keys`, which name what this machine runs and where it writes.
    """
    if "bundle" not in config:
        return dict(config), {}
    names = config["bundle"] if isinstance(config["bundle"], list) else [config["bundle"]]
    packed: dict[str, Any] = {}
    files: dict[Path, list[str]] = {}
    for path in (Path(str(name)).expanduser() for name in names):
        manifest = read_manifest(path)
        theirs = {key: x for key, x in manifest["config"].items() if key not in local_keys}
        clashes = [x for each in files.values() for x in sorted({*each} & {*manifest["files"]})]
        for section in ("models", "datasets", "borrowed"):
            first, later = packed.get(section, {}), theirs.get(section, {})
            clashes += [f"{section}.{x}" for x in first if later.get(x, first[x]) != first[x]]
            packed[section] = first | later
        packed["names"] = theirs.get("names", {}) | packed.get("names", {})
        if clashes:
            raise InputError(f"bundle: {path} and an earlier bundle both have {clashes[0]}.")
        packed, files[path] = theirs | packed, manifest["files"]
    merged = {**packed, "results_dir": _DEFAULT_RESULTS, **config}
    if Path(str(merged["results_dir"]), "object_sets").expanduser().exists():
        raise InputError(
            f"results_dir: {merged['results_dir']} holds a run of its own, whose results the "
            "bundle's would replace. Name another folder."
        )
    return merged, files


def pack_bundle(files: list[Path], out: Path, *, config: dict[str, Any]) -> None:
    """Write the files, the config and the records of the runs to one zip file."""
    results = out.parent
    names = sorted({file.relative_to(results).as_posix() for file in files})
    records = [*results.glob("weights/[!.]*.json"), *results.glob("runs/[!.]*.json")]
    manifest = {"format": BUNDLE_FORMAT, "config": config, "files": names}
    with atomic(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, _as_json(manifest))
        archive.writestr(PARTS, _as_json({x: read_provenance(results, results / x) for x in names}))
        for name in names:
            archive.write(results / name, name)
        for record in sorted(records):
            content = _as_json(json.loads(record.read_bytes()))
            archive.writestr(f"provenance/{record.relative_to(results)}", content)


def unpack_bundle(bundle: Path, *, results: str) -> None:
    """Lay the tables where the rules that made them would have."""
    parts = read_parts(bundle)
    with zipfile.ZipFile(bundle) as archive:
        for name in read_manifest(bundle)["files"]:
            try:
                content = archive.read(name)
            except (KeyError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"bundle: {bundle} is damaged: {error}") from error
            with atomic(Path(results, name)) as draft:
                draft.write_bytes(content)
            write_provenance(Path(results), Path(results, name), parts.get(name, {}))


def update_bundle(
    files: list[Path],
    *,
    bundle: str,
    drop: list[str],
    results: str,
    config: dict[str, Any],
    given: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Add the files' numbers to a bundle that grows as the parts of a long run finish.

    The bundle first loses its files that match a pattern in `drop`. `given` has the keys that the
    user wrote for each data set, since a later release's defaults are no change.
    """
    path, folder, config = Path(bundle).expanduser(), Path(results), without_folders(config)
    contents = {file.relative_to(folder).as_posix(): _numbers_of(file) for file in files}
    records = {
        f"provenance/weights/{file.name}": json.dumps(without_folders(read_json(file))).encode()
        for file in folder.glob("weights/[!.]*.json")
    }
    parts = {name: read_provenance(folder, folder / name) for name in contents}
    names, entries = set(contents), contents | records
    if path.exists():
        manifest = read_manifest(path)
        dropped = _matching(manifest["files"], drop, path)
        kept = set(manifest["files"]) - dropped
        with zipfile.ZipFile(path) as archive:
            earlier = {name: archive.read(name) for name in set(archive.namelist()) - dropped}
        changed = _changed_settings(manifest["config"], config, earlier, records)
        changed += _added_settings(manifest["config"], config, given or {})
        for key in changed:
            if not (dropped and _may_change(key, kept)):
                raise InputError(
                    f"keep_in: {path} is from a run with other `{key}`. Name another file"
                    + ", or `drop` the files that it shaped" * _may_change(key, ())
                    + "."
                )
        if dropped:
            print(f"Dropped {len(dropped)} files. Changed: {', '.join(changed) or 'no setting'}.")
        names, entries = names | kept, earlier | entries
        parts = {name: part for name, part in read_parts(path).items() if name in kept} | parts
    manifest = {"format": BUNDLE_FORMAT, "config": config, "files": sorted(names)}
    entries |= {MANIFEST: _as_json(manifest), PARTS: _as_json(dict(sorted(parts.items())))}
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name in sorted(entries):  # With no dates, the same numbers give the same file.
            archive.writestr(zipfile.ZipInfo(name), entries[name], zipfile.ZIP_DEFLATED)
    print(f"Kept {len(contents)} files. The bundle now holds {len(names)}.")


def _as_json(value: Any) -> bytes:
    return without_home(json.dumps(value, indent=2, ensure_ascii=False)).encode()


def _numbers_of(file: Path) -> bytes:
    """Return a file's content, without the masks and prompts of a tidy table."""
    # The Snakefile imports this module, and may have no pandas.
    from samscope.core.prompts import PROMPT_COLUMNS
    from samscope.core.table_files import read_table, write_table

    if file.suffix != ".parquet":
        return file.read_bytes()
    numbers = read_table(file).drop(columns=["mask", *PROMPT_COLUMNS], errors="ignore")
    with tempfile.TemporaryDirectory() as scratch:
        write_table(copy := Path(scratch, file.name), numbers)
        return copy.read_bytes()


def without_folders(value: Any) -> Any:
    """Shorten each absolute path in a JSON value to its last name."""
    if isinstance(value, dict):
        return {key: without_folders(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_folders, value))
    is_path = isinstance(value, str) and value.startswith(("/", "~"))
    return PurePath(value).name if is_path else value


def _matching(names: Sequence[str], patterns: Sequence[str], bundle: Path) -> set[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"drop: {pattern} matches no file of {bundle}.")
    return {name for name in names if any(fnmatchcase(name, each) for each in patterns)}


def _may_change(key: str, kept: Iterable[str]) -> bool:
    """Say whether a setting may change once some files are dropped.

    A data set may if none of its files is kept. Only the user knows which files a paper's own
    settings shaped. The seed, the weights and the other general settings shape too much.
    """
    section, *inner = key.split(".")
    if section == "datasets":
        return not any(inner[0] in re.split("[/.]", name) for name in kept)
    return section in ("limits", "prompting")


def _changed_settings(
    old: dict[str, Any], new: dict[str, Any], earlier: dict[str, bytes], records: dict[str, bytes]
) -> list[str]:
    changed = [path for key in old if key not in _MAY_CHANGE for path in _changes(key, old, new)]
    # Results that are taken from baselines lie elsewhere, so the bundle's own would be passed by.
    changed += ["baselines"] * (bool(old.get("borrowed")) != bool(new.get("borrowed")))
    return changed + [
        f"models.{Path(name).stem}"
        for name in records.keys() & earlier.keys()
        if _hashes(records[name]) != _hashes(earlier[name])
    ]


def _hashes(record: bytes) -> list[str]:
    return [json.loads(record).get(key) or "" for key in ("sha256", "tuned_sha256")]


def _added_settings(
    old: dict[str, Any], new: dict[str, Any], given: Mapping[str, Sequence[str]]
) -> list[str]:
    """List the settings that the earlier parts lacked, and that would have changed them."""
    added = [
        f"datasets.{name}.{key}"
        for name, keys in given.items()
        for key in keys
        if key not in old["datasets"].get(name, keys) and key != "stands_for"
    ]
    if "prompting" in old and "objects_per_image" in {*new.get("prompting", ())} - {
        *old["prompting"]
    }:
        added.append("prompting.objects_per_image")
    return added + ["seeds"] * ("seeds" in new.keys() - old.keys())


def _changes(key: str, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """List the settings under a key that differ. A section may gain entries and models."""
    before, after = old[key], new.get(key)
    if isinstance(before, dict) and isinstance(after, dict):
        return [f"{key}.{path}" for inner in before for path in _changes(inner, before, after)]
    return [] if (after[: len(before)] if key == "models" and after else after) == before else [key]
