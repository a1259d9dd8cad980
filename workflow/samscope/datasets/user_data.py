"""A user's own images and masks, read from files or given as arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.errors import InputError, setting
from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import Mask, as_mask, encode_rle
from samscope.core.photo_values import ConvertedPhoto, PhotoRules, convert_array
from samscope.datasets.data_files import DataFiles, checked_reading
from samscope.datasets.image_files import read_photo
from samscope.datasets.object_set import SKIPPED_COLUMNS, Collector, ImageRecord, InMemoryRecord
from samscope.datasets.reading import Listing, NothingPairedError, list_images

USER_DATASET = "images"
_FLAGS_FOR_COCO = (
    "categories",
    "split_components",
    "limit",
    "bands",
    "range",
    "include_crowds",
    "keeps_empty",
)


@dataclass(frozen=True, eq=False)
class Item:
    """One image, with its objects' masks and categories by their ids, and any void mask."""

    name: str
    image: RGB = field(repr=False)
    masks: dict[str, Mask] = field(repr=False)
    categories: dict[str, str]
    void: Mask | None = field(repr=False)


class Dataset:
    """The items of a user's files. Each pass reads the files anew, one image at a time."""

    def __init__(self, files: DataFiles) -> None:
        self.files = files
        self._listing = list_user_data(files.images, files.masks, files.reading)
        self._skipped: dict[str, list[tuple[str, str, str, str]]] = {}

    def __iter__(self) -> Iterator[Item]:
        return self.items_for(PhotoRules())

    def items_for(self, tuned: PhotoRules) -> Iterator[Item]:
        """Yield the items as a tuned model reads them, in whatever the flags leave open."""
        listing = self._listing.for_models({"the model": tuned})
        collector = _ItemCollector(listing)
        for entry in sorted(listing.entries, key=lambda entry: entry.image):
            collector.items, collector.skipped = [], []
            listing.read(entry, collector)
            self._skipped[entry.image] = collector.skipped
            yield from collector.items

    @property
    def skipped(self) -> pd.DataFrame:
        """List each `image` or `object` that is left out, with the `reason`, after one pass."""
        unread = [(USER_DATASET, each.image, "", each.reason) for each in self._listing.left_out]
        return skipped_table(chain(unread, *self._skipped.values()))


def read_dataset(
    images: str | Path,
    masks: str | Path,
    *,
    masks_are: str = "auto",
    void: int | str | Sequence[int] | None = None,
    categories: Sequence[str | int] | None = None,
    split_components: bool = False,
    limit: int | None = None,
    image_names: str | None = None,
    mask_names: str | None = None,
    background: int | str | Sequence[int] | None = None,
    bands: Sequence[int] | None = None,
    range: Sequence[float] | None = None,
    include_crowds: bool = False,
) -> Dataset:
    """Read a folder of images with their masks, as the commands do.

    What is ambiguous raises a `ValueError` that names the argument that settles it.

    Parameters
    ----------
    images : str or Path
        A folder of images.
    masks : str or Path
        A folder of mask images, YOLO files or labelme files, or one COCO file.
    masks_are : {"auto", "binary", "instances"}
        Whether a mask file holds one object, or an object for each value.
    void : int or colour, optional
        The mask value that scoring ignores.
    categories : list, optional
        The classes to keep.
    split_components : bool
        Whether each separate piece of a mask is an object.
    limit : int, optional
        The number of images to take, at random.
    image_names, mask_names : str, optional
        Patterns that pair the files, such as "{id}_test.tif" and "{id}/masks/*.png".
    background : int or colour, optional
        The mask value that is no object.
    bands : list of int, optional
        One or three bands of the photos to use, counted from 1.
    range : pair of float, optional
        The values of a photo that become black and white. By default, one range is found for all
        the photos of more than 8 bits.
    include_crowds : bool
        Whether to read the objects that COCO marks as crowds.

    Returns
    -------
    Dataset
        An iterable that holds one image at a time. Each item has a `name`, an `image`, `masks`
        and `categories` by object id, and a `void` mask or None. After one pass, the data set's
        `skipped` lists what was left out, and why.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> item = next(iter(data))
    >>> item.name, item.image.shape, list(item.masks)
    ('0.png', (60, 90, 3), ['1'])
    """
    reading = {key: value for key, value in locals().items() if key not in ("images", "masks")}
    return Dataset(DataFiles(Path(images).expanduser(), Path(masks).expanduser(), reading))


def list_user_data(images: Path, masks: Path, reading: Mapping[str, Any]) -> Listing:
    """Pair a user's images with their masks under the reading flags, opening no image."""
    if not images.is_dir():
        raise InputError(f"IMAGES: {images} is not a folder.")
    if not masks.exists():
        raise InputError(f"MASKS: {masks} doesn't exist.")
    given = checked_reading(reading)
    if masks.is_dir():
        given.pop("include_crowds", None)
        given |= {"kind": "folder", "images": ".", "masks": str(masks.resolve())}
    else:
        given.pop("masks_are", None)
        for key in given.keys() - _FLAGS_FOR_COCO:
            raise InputError(f"{setting(key)} is for a folder of masks, but {masks} is a file.")
        given |= {"kind": "coco", "splits": [{"annotations": str(masks.resolve()), "images": "."}]}
    try:
        return list_images(images.resolve(), given, USER_DATASET, seed=0)
    except NothingPairedError as error:
        raise InputError(f"No image in {images} has a mask in {masks}.{error.advice}") from error


def skipped_table(rows: Iterable[tuple[str, str, str, str]]) -> pd.DataFrame:
    """Turn the rows of what a reader left out into the table of skipped.csv."""
    return pd.DataFrame(sorted(rows), columns=SKIPPED_COLUMNS)[["image", "reason", "object"]]


def to_records(items: Iterable[Item], tuned: PhotoRules | None = None) -> Iterator[ImageRecord]:
    """Check each item, and give a record that holds its pixels as any tuned model reads them."""
    tuned = tuned or PhotoRules()
    for item in items.items_for(tuned) if isinstance(items, Dataset) else items:
        image = convert_array(item.image, tuned)
        masks = {str(name): as_mask(mask) for name, mask in item.masks.items()}
        for name, mask in masks.items():
            if mask.shape != image.shape[:2] or not mask.any():
                raise InputError(
                    f"Object {name} of {item.name} is empty, or not of its image's size."
                )
        if masks:
            yield replace(
                record_of(item.name, image),
                void_rle="" if item.void is None else encode_rle(as_mask(item.void)),
                objects=list(masks),
                object_rles=list(map(encode_rle, masks.values())),
                categories=[item.categories.get(name, "") for name in item.masks],
            )


def record_of(name: str, image: RGB) -> ImageRecord:
    """Return the record of an image that is held in memory, with no objects."""
    about = USER_DATASET, name, name, image.shape[0], image.shape[1]
    return InMemoryRecord(*about, digest=digest_pixels(image), load=partial(np.asanyarray, image))


class _ItemCollector(Collector):
    def __init__(self, listing: Listing) -> None:
        super().__init__(USER_DATASET)
        self.items: list[Item] = []
        self._listing = listing

    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None:
        assert pixels is not None
        image, masks = np.array(pixels), dict(record.masks())
        if record.bands or record.value_range or self._listing.given.ranges:
            image = image.view(ConvertedPhoto)
            rules = self._listing.given, self._listing.photo_rules
            image.read_for = partial(_read_for_model, Path(record.photo), *rules)
        categories = dict(zip(masks, record.categories, strict=True))
        self.items.append(Item(record.image, image, masks, categories, record.void()))


def _read_for_model(
    photo: Path, given: PhotoRules, used: PhotoRules, tuned: PhotoRules
) -> RGB | None:
    """Read a photo again if a tuned model settles something otherwise than its data set did."""
    needed = given.over(tuned).over(used)
    is_same = all(list(needed.ranges[key]) == list(used.ranges[key]) for key in used.ranges)
    if is_same and list(needed.bands) == list(used.bands):
        return None
    return read_photo(photo, needed.bands, needed.ranges)
