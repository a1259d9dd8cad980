"""Object sets: images with their objects' masks, whatever read or generated them.

A shard is a folder with `images.parquet`, `skipped.parquet` and any generated photos. Photos
that were read from a data set stay where they are.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from samscope.core.errors import DamagedFileError, InputError, setting
from samscope.core.file_io import atomic
from samscope.core.hashing import stable_hash
from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import Mask, Shape, border_of, decode_rle, encode_rle
from samscope.core.messages import warn
from samscope.core.paths import without_home
from samscope.core.photo_values import VALUE_TYPES
from samscope.core.stand_ins import merge_stand_ins
from samscope.core.table_files import join_shards, read_table, write_table
from samscope.datasets.image_files import read_photo

PAST_LIMIT = "`limit` is"
EMPTY_MASK = "the mask is empty"
IN_NODATA = "it lies where the photo has no data"
OBJECT_KEY = ["dataset", "image", "object"]
SKIPPED_COLUMNS = [*OBJECT_KEY, "reason"]


@dataclass(frozen=True)
class ImageRecord:
    """One image with its masks. A set of masks has no `photo`, and a set of textures no objects.

    `group` is the eye, photo or source object that it comes from: the unit of sharding and of
    resampling. A generated image has a `variant`, and the name of its source set as `origin`.
    `bands` and `value_range` say how the photo's file becomes its pixels.
    """

    dataset: str
    image: str
    group: str
    height: int
    width: int
    variant: str = ""
    origin: str = ""
    stand_ins: str = ""
    photo: str = ""
    digest: str = ""
    void_rle: str = ""
    objects: Sequence[str] = ()
    object_rles: Sequence[str] = ()
    categories: Sequence[str] = ()
    bands: Sequence[int] = ()
    value_range: Sequence[float] = ()

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def content(self) -> list[str]:
        """Return what identifies it in a cache key: its pixels, its masks, and its seeds' names."""
        masks = [self.void_rle, *self.objects, *self.object_rles]
        return [self.dataset, self.image, self.digest, *masks]

    def pixels(self) -> RGB:
        """Read the photo, and check by `digest` that it hasn't changed since it was listed."""
        if not self.photo:
            raise InputError(f"{self.image} of {self.dataset} has a mask but no photo.")
        path = Path(self.photo)
        try:
            pixels = read_photo(path, self.bands, dict.fromkeys(VALUE_TYPES, self.value_range))
            if self.digest in ("", digest_pixels(pixels)):
                return pixels
            raise InputError(
                f"{path} has changed since this run read it. Run the same command again."
            )
        except InputError as error:
            if path.stem == self.digest:
                raise DamagedFileError(
                    path.parent, f"{path.name} isn't as it was written"
                ) from error
            raise

    def category(self, name: str) -> str:
        return dict(zip(self.objects, self.categories, strict=False)).get(name, "")

    def mask(self, name: str) -> Mask:
        return decode_rle(self.object_rles[list(self.objects).index(name)], self.shape)

    def masks(self) -> Iterator[tuple[str, Mask]]:
        for name, rle in zip(self.objects, self.object_rles, strict=True):
            yield name, decode_rle(rle, self.shape)

    def union(self) -> Mask:
        """Return the mask of all its objects together."""
        union = np.zeros(self.shape, bool)
        for _, mask in self.masks():
            union |= mask
        return union

    def void(self) -> Mask | None:
        return decode_rle(self.void_rle, self.shape) if self.void_rle else None

    def only(self, name: str) -> "ImageRecord":
        """Return the same image with just one of its objects."""
        return replace(
            self,
            objects=[name],
            categories=[self.category(name)],
            object_rles=[self.object_rles[list(self.objects).index(name)]],
        )

    def derive(self, variant: str, *stand_ins: str) -> "ImageRecord":
        """Return the record of an image that is generated from this one."""
        labels = merge_stand_ins([self.stand_ins, *stand_ins])
        name = f"{self.image}#{variant}"
        derived = replace(self, image=name, variant=variant, stand_ins=labels)
        return replace(derived, photo="", bands=(), value_range=())

    def key(self, name: str) -> dict[str, str]:
        """Return the columns that identify one of its objects in a table."""
        return dict(zip(OBJECT_KEY, (self.dataset, self.image, name), strict=True))


@dataclass(frozen=True)
class InMemoryRecord(ImageRecord):
    """The record of an image that has no file of its own, whose pixels `load` returns."""

    load: Callable[[], RGB] = field(kw_only=True)

    def pixels(self) -> RGB:
        return self.load()


def _read_part(shard: Path, name: str) -> pd.DataFrame:
    try:
        return read_table(shard / name)
    except DamagedFileError as error:
        raise DamagedFileError(shard, f"{name} can't be read") from error


def read_object_set(*shards: Path) -> list[ImageRecord]:
    records = [
        replace(record, photo=record.photo and str(shard / record.photo))
        for shard in shards
        for record in starmap(
            ImageRecord, _read_part(shard, "images.parquet").itertuples(index=False)
        )
    ]
    return sorted(records, key=lambda record: (record.dataset, record.image))


def read_variants(*shards: Path) -> dict[str, dict[str, ImageRecord]]:
    """Read a generated set, whose images show one object each, by object and then by variant."""
    by_object: dict[str, dict[str, ImageRecord]] = {}
    for record in read_object_set(*shards):
        by_object.setdefault(record.objects[0], {})[record.variant] = record
    return by_object


def one_of_each_group(records: Iterable[ImageRecord], seed: int) -> list[ImageRecord]:
    """Return the first image of each group, in a random order."""
    first: dict[str, ImageRecord] = {}
    for record in records:
        first.setdefault(record.group, record)
    return sorted(first.values(), key=lambda record: stable_hash(seed, record.group, "draw"))


def read_skipped(*shards: Path) -> pd.DataFrame:
    return join_shards([_read_part(shard, "skipped.parquet") for shard in shards], SKIPPED_COLUMNS)


@dataclass(frozen=True)
class Shard:
    """The part of a data set that one job works on. An image's group decides its shard."""

    dataset: str
    index: int = 0
    count: int = 1

    def holds(self, group: str) -> bool:
        return stable_hash(group) % self.count == self.index


class Collector(ABC):
    """Takes the usable objects of each image, and lists the others with their reasons.

    `rules` counts the label files that were read by each rule, and `with_nodata` the photos that
    declare some pixels to be no data. With `keeps_empty`, it also takes an image whose labels say
    that it has no object. `class_numbers` has the number that the labels give each class, if any.
    """

    def __init__(self, dataset: str, keeps_empty: bool = False) -> None:
        self.dataset, self._keeps_empty = dataset, keeps_empty
        self._has_warned = False
        self.rules: Counter[str] = Counter()
        self.class_numbers: dict[str, int] = {}
        self.with_nodata = 0
        self.skipped: list[tuple[str, str, str, str]] = []

    def add(
        self,
        record: ImageRecord,
        pixels: RGB | None,
        masks: Iterable[tuple[str, Mask]] | None,
        void: Mask | None = None,
        category_of: Callable[[str], str] = lambda name: "",
    ) -> None:
        """Keep an image's usable objects. Either `pixels` or `masks` may be missing."""
        skipped_before = len(self.skipped)
        rles = {
            name: encode_rle(mask)
            for name, mask in masks or ()
            if self._accept(record.image, name, mask)
        }
        # An image whose objects couldn't be read isn't known to be empty.
        reasons = {reason for *_, reason in self.skipped[skipped_before:]}
        is_negative = self._keeps_empty and reasons <= {EMPTY_MASK, IN_NODATA}
        if masks is not None and not rles and not is_negative:
            self.skip(record.image, "it has no object")
            return
        void_rle = encode_rle(void) if void is not None and void.any() else ""
        self._keep(
            replace(
                record,
                objects=list(rles),
                categories=list(map(category_of, rles)),
                object_rles=list(rles.values()),
                void_rle=void_rle,
            ),
            pixels,
        )

    def skip(self, image: str, reason: str, object_name: str = "") -> None:
        self.skipped.append((self.dataset, image, object_name, without_home(reason)))

    @abstractmethod
    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None: ...

    def _accept(self, image: str, name: str, mask: Mask) -> bool:
        if not mask.any():
            self.skip(image, EMPTY_MASK, name)
        elif mask.all():
            self.skip(image, "the mask fills the whole image", name)
        else:
            if not self._has_warned and border_of(mask).mean() > 0.9:
                warn(
                    f"Object {name} of {image} covers most of the image's border. If that is the "
                    f"background, name its value with {setting('background')}."
                )
                self._has_warned = True
            return True
        return False


class ObjectSetWriter(Collector):
    """A collector that writes one shard of an object set to a folder."""

    def __init__(self, folder: Path, dataset: str) -> None:
        super().__init__(dataset)
        self._folder = folder
        self._records: list[ImageRecord] = []

    def carry_skipped(self, *earlier_stages: Path) -> None:
        """Add what the earlier stages skipped to this set's list."""
        self.skipped += read_skipped(*earlier_stages).itertuples(index=False, name=None)

    def finish(self) -> None:
        columns = [each.name for each in fields(ImageRecord)]
        write_table(
            self._folder / "images.parquet",
            pd.DataFrame(map(asdict, self._records), columns=columns),
        )
        write_table(
            self._folder / "skipped.parquet", pd.DataFrame(self.skipped, columns=SKIPPED_COLUMNS)
        )

    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None:
        """Keep a record, and save its pixels unless `record.photo` names their file."""
        if pixels is not None:
            digest = digest_pixels(pixels)
            record = replace(record, digest=digest, photo=record.photo or f"{digest}.png")
            if not Path(record.photo).is_absolute():
                Image.fromarray(pixels).save(self._folder / record.photo, compress_level=1)
        self._records.append(record)


@contextmanager
def write_object_set(folder: Path, dataset: str) -> Iterator[ObjectSetWriter]:
    """Yield a writer for one shard, whose folder appears only once it is complete."""
    with atomic(folder) as draft:
        draft.mkdir()
        writer = ObjectSetWriter(draft, dataset)
        yield writer
        writer.finish()
