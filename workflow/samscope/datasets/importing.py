"""From a reader's entries to one shard of an object set."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from samscope.core.errors import InputError, UnusableFileError
from samscope.core.masks import Mask, label_components
from samscope.core.progress import track
from samscope.core.seeds import stable_hash
from samscope.core.shards import Shard
from samscope.datasets import pointprompt
from samscope.datasets.entries import Entry, LeftOut, Settings, require_same_size
from samscope.datasets.object_set import PAST_LIMIT, Picture
from samscope.datasets.pixels import MAX_OBJECTS, read_photo
from samscope.datasets.registry import READERS
from samscope.datasets.writing import Collector, ObjectSetWriter


def import_shard(
    root: Path, settings: Settings, shard: Shard, seed: int, writer: ObjectSetWriter
) -> None:
    listing = list_images(root, settings, shard.dataset, seed)
    for item in listing.left_out:
        if shard.holds(item.image):
            writer.skip(item.image, item.reason)
    held = [entry for entry in listing.entries if shard.holds(entry.group)]
    for entry in track(held, f"read {shard.dataset}"):
        listing.read(entry, writer)


@dataclass(frozen=True)
class Listing:
    """What a data set holds, before any image is opened."""

    dataset: str
    settings: Settings
    entries: Sequence[Entry]
    left_out: Sequence[LeftOut]
    stand_in: str

    def read(self, entry: Entry, collector: Collector) -> None:
        try:
            _import_entry(entry, self.dataset, self.stand_in, self.settings, collector)
        except UnusableFileError as error:
            collector.skip(entry.image, str(error))


def list_images(root: Path, settings: Settings, dataset: str, seed: int) -> Listing:
    items = list(READERS[settings["kind"]].read(root, settings))
    entries = [item for item in items if isinstance(item, Entry)]
    left_out = [item for item in items if isinstance(item, LeftOut)]
    _check_entries(entries, left_out, root, dataset)
    entries.sort(key=lambda entry: stable_hash(seed, dataset, entry.image, "limit"))
    limit = settings.get("limit") or len(entries)
    left_out += [LeftOut(entry.image, f"{PAST_LIMIT} {limit}") for entry in entries[limit:]]
    stand_in = _stand_in(dataset, settings, min(limit, len(entries)), len(entries))
    return Listing(dataset, settings, entries[:limit], left_out, stand_in)


def _check_entries(entries: list[Entry], left_out: list[LeftOut], root: Path, name: str) -> None:
    if not entries:
        example = f" For example, {left_out[0].image}: {left_out[0].reason}." if left_out else ""
        raise InputError(f"datasets.{name} finds nothing to use in {root}.{example}")
    [(image, count)] = Counter(entry.image for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"datasets.{name} lists the image {image} {count} times.")


def _stand_in(name: str, settings: Settings, used: int, found: int) -> str:
    expected = READERS[settings["kind"]].paper_sizes.get(settings.get("split"))
    if expected is None:
        return f"{name} ({used} of {found} images)" if used < found else name
    if settings.get("subset") in ("antenna", *pointprompt.SEISMIC):
        expected = found  # No source gives the size of these.
    return "" if used == expected else f"{name} ({used} images for the paper's {expected})"


def _import_entry(
    entry: Entry, dataset: str, stand_in: str, settings: Settings, writer: Collector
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
