"""Reading a data set: listing its images, and then loading each one's photo and masks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.masks import Mask, Shape, label_components
from samscope.core.messages import track
from samscope.core.seeds import stable_hash
from samscope.datasets import pointprompt
from samscope.datasets.entries import (
    MAX_OBJECTS,
    Entry,
    ImageLabels,
    Settings,
    Skipped,
    require_same_size,
)
from samscope.datasets.image_files import read_photo
from samscope.datasets.object_set import PAST_LIMIT, Collector, ImageRecord, ObjectSetWriter, Shard
from samscope.datasets.registry import READERS


def import_shard(
    root: Path, settings: Settings, shard: Shard, seed: int, writer: ObjectSetWriter
) -> None:
    """Read the images that belong to one shard into an object set."""
    listing = list_images(root, settings, shard.dataset, seed)
    for item in listing.left_out:
        if shard.holds(item.image):
            writer.skip(item.image, item.reason)
    held = [entry for entry in listing.entries if shard.holds(entry.group)]
    for entry in track(held, f"read {shard.dataset}"):
        listing.read(entry, writer)


@dataclass(frozen=True)
class Listing:
    """The images of a data set and the files that are left out, before any image is opened."""

    dataset: str
    settings: Settings
    entries: Sequence[Entry]
    left_out: Sequence[Skipped]
    stand_in: str
    root: Path

    def read(self, entry: Entry, collector: Collector) -> None:
        """Give one image and its masks to `collector`, or the reason why the image is unusable."""
        try:
            _import_entry(entry, self.dataset, self.stand_in, self.settings, collector)
        except UnusableFileError as error:
            collector.skip(entry.image, str(error).replace(f"{self.root}/", ""))


def list_images(root: Path, settings: Settings, dataset: str, seed: int) -> Listing:
    """List a data set with the reader for its `kind`, in a seeded order, up to any `limit`."""
    items = list(READERS[settings["kind"]].read(root, settings))
    entries = [item for item in items if isinstance(item, Entry)]
    left_out = [item for item in items if isinstance(item, Skipped)]
    _check_entries(entries, left_out, root, dataset)
    entries.sort(key=lambda entry: stable_hash(seed, dataset, entry.image, "limit"))
    limit = settings.get("limit") or len(entries)
    left_out += [Skipped(entry.image, f"{PAST_LIMIT} {limit}") for entry in entries[limit:]]
    stand_in = _stand_in(dataset, settings, min(limit, len(entries)), len(entries))
    return Listing(dataset, settings, entries[:limit], left_out, stand_in, root)


def _check_entries(entries: list[Entry], left_out: list[Skipped], root: Path, name: str) -> None:
    if not entries:
        raise NothingPairedError(f"datasets.{name} finds nothing to use in {root}.", left_out)
    [(image, count)] = Counter(entry.image for entry in entries).most_common(1)
    if count > 1:
        raise InputError(f"datasets.{name} lists the image {image} {count} times.")


class NothingPairedError(InputError):
    """No image has labels. `advice` gives an example of each of the commonest reasons."""

    def __init__(self, headline: str, left_out: Sequence[Skipped]) -> None:
        examples = {each.reason: each.image for each in reversed(left_out)}
        commonest = [
            reason for reason, _ in Counter(each.reason for each in left_out).most_common(3)
        ]
        self.advice = "".join(f" {examples[reason]}: {reason}." for reason in commonest)
        if "no image has its name" in commonest:
            self.advice += (
                f" {setting('image_names')} and {setting('mask_names')} pair other names."
            )
        super().__init__(headline + self.advice)


def _stand_in(name: str, settings: Settings, used: int, found: int) -> str:
    """Return the stand-in label of a data set, which is empty if it is the paper's, in full."""
    expected = READERS[settings["kind"]].paper_sizes.get(settings.get("split"))
    if expected is None:
        return f"{name} ({used} of {found} images)" if used < found else name
    if settings.get("subset") in ("antenna", *pointprompt.SEISMIC):
        expected = found  # No source gives the size of these.
    return "" if used == expected else f"{name} ({used} images for the paper's {expected})"


def _import_entry(
    entry: Entry, dataset: str, stand_in: str, settings: Settings, collector: Collector
) -> None:
    # The masks come first, since they are what tells a stack of pages from a photo's bands.
    labels = entry.annotate() if entry.annotate else None
    variants, bands = dict(entry.render()) if entry.render else {}, settings.get("bands", ())
    pixels = read_photo(entry.photo, bands) if entry.photo else variants.pop("", None)
    photo = str(entry.photo.absolute()) if entry.photo else ""
    record = partial(
        ImageRecord, dataset, entry.image, entry.group, stand_ins=stand_in, photo=photo, bands=bands
    )
    if labels is None:
        assert pixels is not None
        collector.add(record(*pixels.shape[:2]), pixels, masks=None)
        return
    if labels.shape and pixels is not None:
        require_same_size(Path(photo or entry.image), pixels.shape, labels.file, labels.shape)
    shape = labels.shape if pixels is None else (pixels.shape[0], pixels.shape[1])
    assert shape, "Only labels that state the image's size can do without a photo."
    collector.rules.update(labels.rules)
    objects = _draw_masks(labels, shape, entry.image, collector)
    categories = {each.name: each.category for each in labels.annotations if each.mask}
    if wanted := settings.get("categories"):
        objects = (each for each in objects if categories[each[0]] in map(str, wanted))
    if settings.get("split_components"):
        objects = _components(objects, categories, labels.file)
    whole = record(*shape)
    collector.add(whole, pixels, objects, labels.void, lambda name: categories[name])
    for variant, other in variants.items():
        collector.add(whole.derive(variant), other, masks=None)


def _draw_masks(
    labels: ImageLabels, shape: Shape, image: str, collector: Collector
) -> Iterator[tuple[str, Mask]]:
    """Yield each object's name and mask, and list the annotations that have no mask as skipped."""
    for name, reason in labels.left_out:
        collector.skip(image, reason, name)
    for annotation in labels.annotations:
        try:
            mask = annotation.draw(shape)
        except ValueError as error:
            collector.skip(image, str(error), annotation.name)
        else:
            yield annotation.name, mask


def _components(
    objects: Iterable[tuple[str, Mask]], categories: dict[str, str], file: Path
) -> Iterator[tuple[str, Mask]]:
    """Split each object into its connected components, and add their classes to `categories`."""
    total = 0
    for name, mask in objects:
        labels, areas = label_components(mask)
        total += len(areas)
        if total > MAX_OBJECTS:
            raise UnusableFileError(f"{file} has more than {MAX_OBJECTS:,} components.")
        for number in range(1, len(areas) + 1):
            categories[f"{name}.{number}"] = categories.get(name, "")
            yield f"{name}.{number}", labels == number
