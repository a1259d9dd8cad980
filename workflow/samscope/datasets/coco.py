"""Readers for COCO-style JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.files import printable, walk_files
from samscope.core.masks import Shape, decode_rle
from samscope.datasets.entries import Annotation, Entry, LeftOut, Settings, require
from samscope.datasets.folders import is_image_file
from samscope.datasets.pixels import MAX_OBJECTS, MAX_PIXELS


def read_coco(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    for split in settings["splits"]:
        file, folder = require(root, split["annotations"]), require(root, split["images"])
        # Two splits may number their images alike.
        prefix = f"{split['images']}/" if len(settings["splits"]) > 1 else ""
        merges = settings.get("merge_categories", False)
        items = list(_read_file(file, folder, prefix, settings.get("categories"), merges))
        yield from items
        named = {item.image.replace("\\", "/") for item in items}
        for path in sorted(path.relative_to(folder) for path in walk_files(folder)):
            if is_image_file(path) and (name := prefix + path.as_posix()) not in named:
                yield LeftOut(printable(name), f"{file.name} doesn't name it")


def read_plittersdorf(root: Path, settings: Settings) -> Iterator[Entry | LeftOut]:
    folder = require(root, "plittersdorf_instance_segmentation_coco")
    for file in sorted(folder.glob("[!.]*.json")):
        for item in _read_file(file, require(folder, "images")):
            # Frames are named <video>_<frame>, and those of one video are much alike.
            video = item.image.rpartition("_")[0] or item.image
            yield replace(item, group=video) if isinstance(item, Entry) else item


def _read_file(
    file: Path,
    folder: Path,
    prefix: str = "",
    categories: Sequence[str] | None = None,
    merges: bool = False,
) -> Iterator[Entry | LeftOut]:
    try:
        content = json.loads(file.read_bytes())
        images = {
            image["id"]: (str(image["file_name"]), (int(image["height"]), int(image["width"])))
            for image in content["images"]
        }
        wanted = None if categories is None else _category_ids(content, categories, file)
        records = defaultdict(list)
        for record in content["annotations"]:
            if wanted is None or record["category_id"] in wanted:
                records[record["image_id"]].append(record)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{file} isn't a COCO annotation file: {cause}") from error
    for image_id, count in Counter(image["id"] for image in content["images"]).most_common(1):
        if count > 1:
            raise InputError(f"{file} gives the id {image_id} to {count} images.")

    for image_id in records.keys() - images.keys():
        yield LeftOut(f"image id {image_id}", f"{file.name} annotates it, but doesn't list it")
    for image_id, (file_name, shape) in images.items():
        name, photo = prefix + file_name, folder / file_name.replace("\\", "/")
        if not photo.is_file():
            yield LeftOut(name, f"{file.name} names it, but the image is missing")
        elif not records[image_id]:
            yield LeftOut(name, "it has no object")
        else:
            yield Entry(
                name, name, photo, partial(_annotate, file, shape, records[image_id], merges)
            )


def _category_ids(content: dict[str, Any], categories: Sequence[str], file: Path) -> set[int]:
    ids = {category["name"]: category["id"] for category in content["categories"]}
    if unknown := [name for name in categories if name not in ids]:
        raise InputError(f"`categories` names {unknown[0]!r}, which {file} doesn't have.")
    return {ids[name] for name in categories}


def _annotate(file: Path, shape: Shape, records: list[dict[str, Any]], merges: bool) -> Annotation:
    if len(records) > MAX_OBJECTS or shape[0] * shape[1] > MAX_PIXELS:
        raise UnusableFileError(
            f"{file} gives it {len(records):,} objects on {shape[1]}x{shape[0]} pixels. "
            f"The limits are {MAX_OBJECTS:,} objects and {MAX_PIXELS:,} pixels."
        )
    rles: dict[str, list[Any]] = {}
    left_out = []
    for position, record in enumerate(records, start=1):
        name = str(record.get("id", position))
        name = f"{name}.{position}" if name in rles else name
        try:
            rle = {"size": list(shape), "counts": _run_lengths(record, shape)}
            rles.setdefault(f"category {record['category_id']}" if merges else name, []).append(rle)
        except (ValueError, TypeError, KeyError) as error:
            left_out.append((name, str(error)))
    objects = (
        (name, decode_rle(coco_mask.merge(parts)["counts"], shape)) for name, parts in rles.items()
    )
    return Annotation(file, shape, objects, left_out=left_out)


def _run_lengths(record: dict[str, Any], shape: Shape) -> Any:
    if int(record.get("iscrowd") or 0):
        raise ValueError("it is a crowd, not one object")
    outline = record.get("segmentation") or []
    if isinstance(outline, list):
        polygons = [_polygon(points, shape) for points in outline if len(points) >= 6]
        if not polygons:
            raise ValueError("it has no polygon of three points or more")
        return coco_mask.merge(coco_mask.frPyObjects(polygons, *shape))["counts"]
    if tuple(outline["size"]) != shape:
        raise ValueError(f"its mask has size {outline['size']}, unlike its image")
    if isinstance(outline["counts"], list):
        outline = coco_mask.frPyObjects(outline, *shape)
    decode_rle(outline["counts"], shape)  # Raises if the runs overflow the image.
    return outline["counts"]


def _polygon(points: list[Any], shape: Shape) -> list[float]:
    coordinates = np.asarray(points, float)
    # pycocotools walks every edge pixel by pixel, so a wild point would stall it.
    if not (np.abs(coordinates) <= 10 * max(shape)).all():
        raise ValueError("its polygon has a point that is missing, or far outside the image")
    return list(coordinates.tolist())
