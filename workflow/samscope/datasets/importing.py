"""From a reader's entries to one shard of an object set."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from samscope.datasets import coco, folders, native, pointprompt
from samscope.datasets.entries import Entry, LeftOut, Reader, Settings, require_same_size
from samscope.datasets.object_set import PAST_LIMIT, ObjectSetWriter, Picture
from samscope.datasets.pixels import MAX_OBJECTS, read_photo
from samscope.errors import InputError, UnusableFileError
from samscope.masks import Mask, label_components
from samscope.progress import track
from samscope.seeds import stable_hash
from samscope.shards import Shard

READERS: dict[str, Reader] = {
    "brodatz": native.read_brodatz,
    "coco": coco.read_coco,
    "deepglobe": native.read_deepglobe,
    "dis": native.read_dis,
    "folder": folders.read_folders,
    "ishape": native.read_ishape,
    "massachusetts": native.read_massachusetts,
    "plittersdorf": coco.read_plittersdorf,
    "pointprompt": pointprompt.read_pointprompt,
    "retina": native.read_retina,
    "voc": native.read_voc,
}

# How many images the paper took from each (kind, split). Other sets are stand-ins.
_PAPER_SIZES = {
    ("brodatz", None): 112,
    ("deepglobe", None): 80,
    ("dis", "DIS-TR"): 3000,
    ("dis", "DIS-VD"): 470,
    ("ishape", "val"): 500,
    ("plittersdorf", None): 187,
    ("pointprompt", None): 400,
    ("retina", None): 80,
    ("voc", "val"): 1449,
}


def import_shard(
    root: Path, settings: Settings, shard: Shard, seed: int, writer: ObjectSetWriter
) -> None:
    items = list(READERS[settings["kind"]](root, settings))
    entries = [item for item in items if isinstance(item, Entry)]
    left_out = [item for item in items if isinstance(item, LeftOut)]
    _check_entries(entries, left_out, root, shard.dataset)

    entries.sort(key=lambda entry: stable_hash(seed, shard.dataset, entry.image, "limit"))
    limit = settings.get("limit") or len(entries)
    left_out += [LeftOut(entry.image, f"{PAST_LIMIT} {limit}") for entry in entries[limit:]]
    stand_in = _stand_in(shard.dataset, settings, min(limit, len(entries)), len(entries))

    for item in left_out:
        if shard.holds(item.image):
            writer.skip(item.image, item.reason)
    held = [entry for entry in entries[:limit] if shard.holds(entry.group)]
    for entry in track(held, f"read {shard.dataset}"):
        try:
            _import_entry(entry, shard.dataset, stand_in, settings, writer)
        except UnusableFileError as error:
            writer.skip(entry.image, str(error))


def _check_entries(entries: list[Entry], left_out: list[LeftOut], root: Path, name: str) -> None:
    if not entries:
        example = f" For example, {left_out[0].image}: {left_out[0].reason}." if left_out else ""
        raise InputError(f"datasets.{name} finds nothing to use in {root}.{example}")
    [(image, count)] = Counter(entry.image for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"datasets.{name} lists the image {image} {count} times.")


def _stand_in(name: str, settings: Settings, used: int, found: int) -> str:
    expected = _PAPER_SIZES.get((settings["kind"], settings.get("split")))
    if expected is None:
        return f"{name} ({used} of {found} images)" if used < found else name
    if settings.get("subset") in ("antenna", *pointprompt.SEISMIC):
        expected = found  # No source gives the size of these.
    return "" if used == expected else f"{name} ({used} images for the paper's {expected})"


def _import_entry(
    entry: Entry, dataset: str, stand_in: str, settings: Settings, writer: ObjectSetWriter
) -> None:
    variants = dict(entry.render()) if entry.render else {}
    pixels = read_photo(entry.photo) if entry.photo else variants.pop("", None)
    photo = str(entry.photo.absolute()) if entry.photo else ""

    def picture(height: int, width: int) -> Picture:
        return Picture(
            dataset, entry.image, entry.group, height, width, stand_ins=stand_in, photo=photo
        )

    if entry.annotate is None:
        assert pixels is not None
        writer.add(picture(*pixels.shape[:2]), pixels, masks=None)
        return
    annotation = entry.annotate()
    if pixels is not None:
        require_same_size(
            Path(photo or entry.image), pixels.shape, annotation.file, annotation.shape
        )
    for name, reason in annotation.left_out:
        writer.skip(entry.image, reason, name)
    objects = annotation.objects
    if settings.get("split_components"):
        objects = _components(objects, annotation.file)
    writer.add(picture(*annotation.shape), pixels, objects, annotation.void)
    for variant, other in variants.items():
        writer.add(picture(*annotation.shape).derive(variant), other, masks=None)


def _components(objects: Iterable[tuple[str, Mask]], file: Path) -> Iterator[tuple[str, Mask]]:
    total = 0
    for name, mask in objects:
        labels, areas = label_components(mask)
        total += len(areas)
        if total > MAX_OBJECTS:
            raise UnusableFileError(f"{file} has more than {MAX_OBJECTS:,} components.")
        for number in range(1, len(areas) + 1):
            yield f"{name}.{number}", labels == number
