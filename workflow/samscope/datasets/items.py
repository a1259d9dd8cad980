"""`samscope.read_dataset`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.datasets.importing import Listing, list_images
from samscope.datasets.object_set import SKIPPED_COLUMNS, Picture
from samscope.datasets.writing import Collector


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
        for entry in sorted(self._listing.entries, key=lambda entry: entry.image):
            self._listing.read(entry, collector := _Items(self._listing.dataset))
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

    def _keep(self, picture: Picture, pixels: RGB | None) -> None:
        assert pixels is not None
        masks = dict(picture.masks())
        self.items.append(
            Item(picture.image, np.array(pixels), masks, dict.fromkeys(masks, ""), picture.void())
        )


def read_dataset(
    images: str | Path, masks: str | Path, *, masks_are: str = "auto", limit: int | None = None
) -> Dataset:
    """Read a folder of images with their masks, as `samscope audit` does."""
    settings: dict[str, Any] = {
        "kind": "folder",
        "images": ".",
        "masks": str(Path(masks).absolute()),
        "masks_are": masks_are,
        "limit": limit,
    }
    if not Path(masks).is_dir():
        settings |= {"kind": "coco", "splits": [{"annotations": settings["masks"], "images": "."}]}
    return Dataset(list_images(Path(images).absolute(), settings, "images", seed=0))
