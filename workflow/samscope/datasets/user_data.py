"""A user's images and masks, as the commands and the library are given them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.errors import InputError, setting
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.datasets.importing import Listing, NothingPairedError, list_images
from samscope.datasets.object_set import SKIPPED_COLUMNS, Collector, ImageRecord

USER_DATASET = "images"
_FOR_COCO = ("categories", "split_components", "limit", "bands", "include_crowds")


def list_user_data(images: Path, masks: Path, reading: Mapping[str, Any]) -> Listing:
    """`reading` has the reading flags. The listing's settings serve as a data set of a config."""
    if not images.is_dir():
        raise InputError(f"IMAGES: {images} is not a folder.")
    if not masks.exists():
        raise InputError(f"MASKS: {masks} doesn't exist.")
    given = checked_reading(reading)
    if masks.is_dir():
        given.pop("include_crowds", None)
        settings: dict[str, Any] = {"kind": "folder", "images": ".", "masks": str(masks.resolve())}
    else:
        given.pop("masks_are", None)
        for key in given.keys() - _FOR_COCO:
            raise InputError(f"{setting(key)} is for a folder of masks, but {masks} is a file.")
        settings = {
            "kind": "coco",
            "splits": [{"annotations": str(masks.resolve()), "images": "."}],
        }
    try:
        return list_images(
            images.resolve(),
            {"path": str(images.resolve()), **settings, **given},
            USER_DATASET,
            seed=0,
        )
    except NothingPairedError as error:
        raise InputError(f"No image in {images} has a mask in {masks}.{error.advice}") from error


def checked_reading(reading: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that are set, in the form that a config has them."""
    given = {
        key: value for key, value in reading.items() if value is not None and value is not False
    }
    if given.get("masks_are", "auto") not in ("auto", "binary", "instances"):
        raise InputError(f"{setting('masks_are')} must be auto, binary or instances.")
    if "limit" in given and not (isinstance(given["limit"], Integral) and int(given["limit"]) > 0):
        raise InputError(f"{setting('limit')} must be a whole number, at least 1.")
    for key in given.keys() & {"void", "background"}:
        given[key] = _mask_value(key, given[key])
    for key in given.keys() & {"categories", "bands"}:
        parts = (
            given[key].split(",")
            if isinstance(given[key], str)
            else np.atleast_1d(list(given[key]) if isinstance(given[key], set) else given[key])
        )
        given[key] = [text for part in parts if (text := str(part).strip())]
    if given.get("categories") == []:
        raise InputError(f"{setting('categories')} names nothing.")
    if "bands" in given:
        if len(given["bands"]) not in (1, 3) or not all(
            each.isdecimal() and int(each) for each in given["bands"]
        ):
            raise InputError(f"{setting('bands')} must be one band or three, counted from 1.")
        given["bands"] = list(map(int, given["bands"]))
    return given


def _mask_value(key: str, value: Any) -> int | str:
    text = (
        ",".join(map(str, value))
        if isinstance(value, list | tuple)
        else str(value).replace(" ", "")
    )
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    if re.fullmatch(r"\d+,\d+,\d+", text):
        text = "#{:02x}{:02x}{:02x}".format(*map(int, text.split(",")))
    if not re.fullmatch("#[0-9a-fA-F]{6}", text):
        raise InputError(
            f"{setting(key)} is {value!r}, but must be a value, or a colour as R,G,B or #rrggbb."
        )
    return text


@dataclass(frozen=True, eq=False)
class Item:
    """One image, with its objects' masks and categories by their ids, and any void mask."""

    name: str
    image: RGB = field(repr=False)
    masks: dict[str, Mask] = field(repr=False)
    categories: dict[str, str]
    void: Mask | None = field(repr=False)


class Dataset:
    """Reads its files anew at each pass, and holds one image at a time."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._skipped: dict[str, list[tuple[str, str, str, str]]] = {}

    def __iter__(self) -> Iterator[Item]:
        collector = _Items(self._listing.dataset)
        for entry in sorted(self._listing.entries, key=lambda entry: entry.image):
            collector.items, collector.skipped = [], []
            self._listing.read(entry, collector)
            self._skipped[entry.image] = collector.skipped
            yield from collector.items

    @property
    def skipped(self) -> pd.DataFrame:
        """Each `image` or `object` that is left out, with the `reason`. Complete after one pass."""
        unread = [
            (self._listing.dataset, each.image, "", each.reason) for each in self._listing.left_out
        ]
        rows = sorted(chain(unread, *self._skipped.values()))
        return pd.DataFrame(rows, columns=SKIPPED_COLUMNS)[["image", "reason", "object"]]


class _Items(Collector):
    def __init__(self, dataset: str) -> None:
        super().__init__(dataset)
        self.items: list[Item] = []

    def _keep(self, record: ImageRecord, pixels: RGB | None) -> None:
        assert pixels is not None
        masks = dict(record.masks())
        self.items.append(
            Item(
                record.image,
                np.array(pixels),
                masks,
                dict(zip(masks, record.categories, strict=True)),
                record.void(),
            )
        )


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
    include_crowds: bool = False,
) -> Dataset:
    """Read a folder of images with their masks, as `samscope audit` does.

    `masks` is a folder or a COCO file. The other arguments are the commands' reading flags. What
    is ambiguous raises a `ValueError` that names the one that settles it.
    """
    reading = {key: value for key, value in locals().items() if key not in ("images", "masks")}
    return Dataset(list_user_data(Path(images).expanduser(), Path(masks).expanduser(), reading))
