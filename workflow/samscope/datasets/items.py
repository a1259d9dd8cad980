"""`samscope.read_dataset`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.datasets.importing import Listing
from samscope.datasets.object_set import SKIPPED_COLUMNS, Picture
from samscope.datasets.own_data import list_own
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

    def _keep(self, picture: Picture, pixels: RGB | None) -> None:
        assert pixels is not None
        masks = dict(picture.masks())
        self.items.append(
            Item(
                picture.image,
                np.array(pixels),
                masks,
                dict(zip(masks, picture.categories, strict=True)),
                picture.void(),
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
    return Dataset(list_own(Path(images).expanduser(), Path(masks).expanduser(), reading))
