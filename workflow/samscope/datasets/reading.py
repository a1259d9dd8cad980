"""Reading a data set: listing its images, loading their masks, and summarising what was read."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from samscope.core.errors import InputError, UnusableFileError, setting
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import Mask, Shape, crop_to_object, label_components
from samscope.core.messages import counted, track
from samscope.core.photo_values import PhotoRules, Range, carried_rules, is_clipped
from samscope.core.stand_ins import OTHER_IMAGES
from samscope.datasets import pointprompt
from samscope.datasets.data_files import checked_range
from samscope.datasets.entries import (
    MAX_OBJECTS,
    Entry,
    ImageLabels,
    Settings,
    Skipped,
    require_same_size,
)
from samscope.datasets.image_files import load_photo
from samscope.datasets.object_set import (
    IN_NODATA,
    PAST_LIMIT,
    Collector,
    ImageRecord,
    ObjectSetWriter,
    Shard,
)
from samscope.datasets.photo_ranges import decide_ranges
from samscope.datasets.registry import READERS

# Pixels at the size that SAM sees, 1024 across. Under the first, even a disc has a tree's CPR.
SIZES = {"small": 32**2, "medium": 96**2, "large": math.inf}
# A piece under this share of its object is a speck, and not worth a mention.
_LEAST_PIECE = 0.05
_MOST_LISTED = 8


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
    """The images of a data set and the files that are left out, before any image is opened.

    `photos` has those past any limit too, since they all decide what `given` leaves open.
    """

    dataset: str
    settings: Settings
    entries: Sequence[Entry]
    left_out: Sequence[Skipped]
    stand_in: str
    root: Path
    photos: Mapping[str, Path]
    given: PhotoRules

    @cached_property
    def photo_rules(self) -> PhotoRules:
        """Return the bands and ranges with which every photo of the data set is read."""
        return decide_ranges(self.photos, self.given)

    def for_models(self, models: Mapping[str, PhotoRules]) -> "Listing":
        """Return the listing that reads photos as these models were tuned, unless a flag is set."""
        given = carried_rules(self.given, models)
        return self if given is self.given else replace(self, given=given)

    def read(self, entry: Entry, collector: Collector) -> None:
        """Give one image and its masks to `collector`, or the reason why the image is unusable."""
        try:
            _import_entry(entry, self, collector)
        except UnusableFileError as error:
            collector.skip(entry.image, str(error).replace(f"{self.root}/", ""))


def list_images(root: Path, settings: Settings, dataset: str, seed: int) -> Listing:
    """List a data set with the reader for its `kind`, in a seeded order, up to any `limit`."""
    if "range" in settings:  # A schema can't tell which number is the higher.
        checked_range(settings["range"])
    items = list(READERS[settings["kind"]].read(root, settings))
    entries = [item for item in items if isinstance(item, Entry)]
    left_out = [item for item in items if isinstance(item, Skipped)]
    _check_entries(entries, left_out, root, dataset)
    entries.sort(key=lambda entry: stable_hash(seed, dataset, entry.image, "limit"))
    limit = settings.get("limit") or len(entries)
    left_out += [Skipped(entry.image, f"{PAST_LIMIT} {limit}") for entry in entries[limit:]]
    stand_in = _stand_in(dataset, settings, min(limit, len(entries)), len(entries))
    photos = {entry.image: entry.photo for entry in entries if entry.photo}
    given = PhotoRules.of(settings)
    return Listing(dataset, settings, entries[:limit], left_out, stand_in, root, photos, given)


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
    if "stands_for" in settings:
        return OTHER_IMAGES
    expected = READERS[settings["kind"]].paper_sizes.get(settings.get("split"))
    if expected is None:
        return f"{name} ({used} of {found} images)" if used < found else name
    if settings.get("subset") in ("antenna", *pointprompt.SEISMIC):
        expected = found  # No source gives the size of these.
    return "" if used == expected else f"{name} ({used} images for the paper's {expected})"


def _import_entry(entry: Entry, listing: Listing, collector: Collector) -> None:
    # The masks come first, since they are what tells a stack of pages from a photo's bands.
    labels = entry.annotate() if entry.annotate else None
    settings, rules = listing.settings, listing.photo_rules
    variants = dict(entry.render()) if entry.render else {}
    pixels, nodata = variants.pop("", None), None
    value_range: Range = ()
    if entry.photo:
        pixels, nodata, value_range = load_photo(entry.photo, rules.bands, rules.ranges)
    photo = str(entry.photo.absolute()) if entry.photo else ""
    record = partial(
        ImageRecord,
        *(listing.dataset, entry.image, entry.group),
        stand_ins=listing.stand_in,
        photo=photo,
        bands=rules.bands,
        value_range=value_range,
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
    numbered = (each for each in labels.annotations if each.category_id is not None)
    collector.class_numbers |= {each.category: each.category_id or 0 for each in numbered}
    if wanted := settings.get("categories"):
        objects = (each for each in objects if categories[each[0]] in map(str, wanted))
    void = labels.void
    if nodata is not None:
        collector.with_nodata += 1
        objects = _outside_nodata(objects, nodata, entry.image, collector)
        void = nodata if void is None else void | nodata
    if settings.get("split_components"):
        objects = _components(objects, categories, labels.file)
    whole = record(*shape)
    collector.add(whole, pixels, objects, void, lambda name: categories[name])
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


def _outside_nodata(
    objects: Iterable[tuple[str, Mask]], nodata: Mask, image: str, collector: Collector
) -> Iterator[tuple[str, Mask]]:
    """Take the pixels with no data out of each mask, and list the objects of which none is left."""
    for name, mask in objects:
        if (kept := mask & ~nodata).any() or not mask.any():
            yield name, kept
        else:
            collector.skip(image, IN_NODATA, name)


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


class Skip(NamedTuple):
    image: str
    object: str
    reason: str


def by_reason(skipped: Iterable[tuple[str, str, str]]) -> list[list[Skip]]:
    """Group what was skipped by reason, commonest first, ignoring file names and numbers."""
    alike = defaultdict(list)
    for skip in map(Skip._make, skipped):
        alike[bool(skip.object), re.sub(r"\S*[/.]\w\S*|\d+", "", skip.reason)].append(skip)
    return sorted(alike.values(), key=len, reverse=True)


def classes_of(records: Iterable[ImageRecord]) -> list[str]:
    """Name the classes that these images' objects have, commonest first."""
    counts = Counter(name for record in records for name in record.categories if name)
    return [name for name, _ in counts.most_common()]


class DatasetSummary(Collector):
    """Reads a whole data set into `records`, and counts its objects by class and size."""

    def __init__(self, listing: Listing) -> None:
        super().__init__(listing.dataset, listing.settings.get("keeps_empty", False))
        self.listing = listing
        self.records: list[ImageRecord] = []
        self._classes: Counter[str] = Counter()
        self._sizes = Counter(dict.fromkeys(SIZES, 0))
        self._in_pieces: list[str] = []
        self._clipped: list[str] = []
        for item in listing.left_out:
            self.skip(item.image, item.reason)
        for entry in track(listing.entries, "read"):
            listing.read(entry, self)

    def summary(self) -> str:
        """Describe the pairing, the objects and what was skipped, for `samscope inspect`."""
        entries, count = self.listing.entries, self._classes.total()
        examples = {each.pairing: f"{each.image} with {each.example}" for each in entries}
        pairings = Counter(each.pairing for each in entries)
        sizes = ", ".join(f"{amount:,} {name}" for name, amount in self._sizes.items())
        classes = self._classes.most_common() if any(self._classes) else []
        sections = {
            "Paired": [
                f"{counted(n, 'image')} {how}, as {examples[how]}"
                for how, n in pairings.most_common()
            ],
            "Photos": self._photos(),
            "Masks": [f"{counted(n, 'file')} with {rule}" for rule, n in self.rules.most_common()],
            "Classes": [f"{name or 'no class'}: {counted(n, 'object')}" for name, n in classes],
            "Sizes": [f"{sizes} (medium is 32 x 32 to 96 x 96 px, with the image 1024 px long)"],
            "Skipped": self._skips() or ["nothing"],
            "Check": self._warnings(),
        }
        lines = [f"Read {counted(count, 'object')} in {counted(len(self.records), 'image')}."]
        for title, items in sections.items():
            if len(items) > _MOST_LISTED:
                items[_MOST_LISTED - 1 :] = [f"and {len(items) - _MOST_LISTED + 1:,} more"]
            lines += [f"  {'' if row else title + ':':9}{item}" for row, item in enumerate(items)]
        return "\n".join(re.sub(r"[\x00-\x1f]", "?", line) for line in lines)

    def _photos(self) -> list[str]:
        ranges = Counter(tuple(each.value_range) for each in self.records if each.value_range)
        lines = [
            f"{counted(count, 'photo')} scaled from {low:g} (black) to {high:g} (white)"
            for (low, high), count in ranges.most_common()
        ]
        if self.with_nodata:
            lines.append(
                f"{counted(self.with_nodata, 'photo')} with no-data pixels, which are void"
            )
        return lines

    def _skips(self) -> list[str]:
        lines = []
        for cases in by_reason(row[1:] for row in self.skipped):
            image, name, reason = cases[0]
            count = counted(len(cases), "object" if name else "file")
            lines.append(f"{count}, as {'in ' * bool(name)}{image}: {reason}")
        return lines

    def _warnings(self) -> list[str]:
        warnings = []
        if self._in_pieces:
            warnings.append(
                f"one label covers several separate pieces in "
                f"{counted(len(self._in_pieces), 'object')}, as in "
                f"{self._in_pieces[0]}. If each piece is an object, add --split-components"
            )
        if self._clipped:
            warnings.append(
                f"the range leaves {counted(len(self._clipped), 'photo')} all black or mostly "
                f"white, as {self._clipped[0]}. --range sets another"
            )
        if not self.records and (wanted := self.listing.settings.get("categories")):
            warnings.append(
                f"no object has a class out of {', '.join(wanted)}. Without --categories, the "
                f"classes are listed"
            )
        return warnings

    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None:
        self.records.append(
            record if pixels is None else replace(record, digest=digest_pixels(pixels))
        )
        if record.value_range and pixels is not None and is_clipped(pixels):
            self._clipped.append(record.image)
        for name, mask in record.masks():
            self._classes[record.category(name)] += 1
            areas = label_components(crop_to_object(mask))[1]
            size = areas.sum() * (1024 / max(record.shape)) ** 2
            self._sizes[next(kind for kind, most in SIZES.items() if size < most)] += 1
            if areas.max() < (1 - _LEAST_PIECE) * areas.sum():
                self._in_pieces.append(record.image)
