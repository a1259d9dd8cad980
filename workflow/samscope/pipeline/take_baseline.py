"""The step that takes a model's results from the baselines, and checks what that model saw."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePath

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.table_files import write_table
from samscope.datasets.object_set import ImageRecord, read_object_set
from samscope.methods.controls import CONTROLS
from samscope.pipeline.bundle import read_parts, read_weights
from samscope.pipeline.provenance import Provenance, merge_provenance


def take_baseline(
    bundle: Path,
    object_sets: list[Path],
    checksums: list[Path],
    out: Path,
    *,
    table: str,
    model: str,
    dataset: str,
    files: list[str],
) -> Provenance:
    """Copy one model's results on one data set out of a bundle, if it saw this run's objects."""
    try:
        with zipfile.ZipFile(bundle) as archive:
            shards = [pd.read_parquet(io.BytesIO(archive.read(name))) for name in files]
            listed = [x for x in checksums if f"inputs/{x.name}" in archive.namelist()]
            lists = [(x.read_text(), archive.read(f"inputs/{x.name}").decode()) for x in listed]
    except Exception as error:  # Zip and Parquet each have their own errors.
        raise InputError(f"baselines: {bundle} is damaged: {error}") from error
    rows = pd.concat([shard for shard in shards if len(shard)] or shards)
    if table == "controls":
        rows = rows[rows["model"].isin([model, *CONTROLS])]
    problems = chain(*(_changed_files(*pair) for pair in lists))
    if table != "times":
        scored = rows[rows["model"] == model]
        problems = chain(problems, _other_objects(table, scored, read_object_set(*object_sets)))
    for problem in problems:
        raise InputError(
            f"baselines: {model} of {bundle} didn't see this run's {dataset}: {problem}."
        )
    write_table(out, rows)
    record = read_weights(bundle, model)
    weights = {key: record.get(key) for key in ("source", "commit", "sha256", "tuned_sha256")}
    made = merge_provenance(read_parts(bundle).get(name, {}) for name in files)
    return made | {"weights": {model: weights}}


def _changed_files(ours: str, theirs: str) -> Iterator[str]:
    """Compare two lists of hashes by file name alone, since a folder may have been moved."""

    def read(text: str) -> dict[tuple[str, str], str]:
        lines = (line.partition("  ") for line in text.splitlines())
        return {(PurePath(path).name, digest): path for digest, _, path in lines}

    here = read(ours)
    names = {name for name, _ in here}
    for (name, digest), path in read(theirs).items():
        if name in names and (name, digest) not in here:
            yield f"the file {path} has other content here, or is missing"


def _other_objects(table: str, rows: pd.DataFrame, records: Sequence[ImageRecord]) -> Iterator[str]:
    """Name each object that only one side has, or whose mask has another area."""
    areas = {(x.image, name): int(mask.sum()) for x in records for name, mask in x.masks()}
    seen = list(zip(rows["image"], rows["object"], strict=True))
    for image, name in (key for key in seen if key not in areas):
        yield f"object {name} of {image} isn't among this run's"
    # A vote is filed under one of its object's images, and the stages score only some images.
    keys, voted = set(seen), set(rows["object"]) if table in ("votes", "controls") else ()
    for record in records if table != "stages" else ():
        for name in record.objects:
            if (record.image, name) not in keys and not (record.variant and name in voted):
                yield f"it has no result for object {name} of {record.image}"
    for suffix in (x for x in ("_0", "") if f"tp{x}" in rows and table != "stages"):
        for (image, name), area in zip(
            seen, rows[f"tp{suffix}"] + rows[f"fn{suffix}"], strict=True
        ):
            if area != areas[image, name]:
                yield f"object {name} of {image} had {area} pixels, but has {areas[image, name]}"
