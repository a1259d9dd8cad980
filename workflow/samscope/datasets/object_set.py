"""Object sets: images with their objects' masks, whatever read or generated them.

A shard is a folder with `images.parquet`, `skipped.parquet` and any generated photos. Photos
that were read from a data set stay where they are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap
from pathlib import Path

import pandas as pd

from samscope.core.errors import DamagedFileError, InputError
from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import Mask, Shape, decode_rle
from samscope.core.parquet import join_shards, read_table
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.photos import read_photo

PAST_LIMIT = "`limit` is"
OBJECT_KEY = ["dataset", "image", "object"]
SKIPPED_COLUMNS = [*OBJECT_KEY, "reason"]


@dataclass(frozen=True)
class Picture:
    """One image. A set of masks has no `photo`, and a set of textures has no objects.

    `group` is the eye, photo or source object that it comes from: the unit of sharding and of
    resampling. A generated image has a `variant`, and the name of its source set as `origin`.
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

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def content(self) -> list[str]:
        """For a store's key: its pixels, its masks, and the names from which its seeds derive."""
        masks = [self.void_rle, *self.objects, *self.object_rles]
        return [self.dataset, self.image, self.digest, *masks]

    def pixels(self) -> RGB:
        """Checked against `digest`, so that nothing is stored under the name of other pixels."""
        if not self.photo:
            raise InputError(f"{self.image} of {self.dataset} has a mask but no photo.")
        path = Path(self.photo)
        try:
            pixels = read_photo(path, self.bands)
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

    def void(self) -> Mask | None:
        return decode_rle(self.void_rle, self.shape) if self.void_rle else None

    def only(self, name: str) -> "Picture":
        """The same image with just one of its objects."""
        return replace(
            self,
            objects=[name],
            categories=[self.category(name)],
            object_rles=[self.object_rles[list(self.objects).index(name)]],
        )

    def derive(self, variant: str, *stand_ins: str) -> "Picture":
        """The description of an image that is generated from this one."""
        labels = merge_stand_ins([self.stand_ins, *stand_ins])
        name = f"{self.image}#{variant}"
        return replace(self, image=name, variant=variant, stand_ins=labels, photo="", bands=())

    def key(self, name: str) -> dict[str, str]:
        return dict(zip(OBJECT_KEY, (self.dataset, self.image, name), strict=True))


def _read_part(shard: Path, name: str) -> pd.DataFrame:
    try:
        return read_table(shard / name)
    except DamagedFileError as error:
        raise DamagedFileError(shard, f"{name} can't be read") from error


def read_object_set(*shards: Path) -> list[Picture]:
    pictures = [
        replace(picture, photo=picture.photo and str(shard / picture.photo))
        for shard in shards
        for picture in starmap(Picture, _read_part(shard, "images.parquet").itertuples(index=False))
    ]
    return sorted(pictures, key=lambda picture: (picture.dataset, picture.image))


def read_variants(*shards: Path) -> dict[str, dict[str, Picture]]:
    """The images of a generated set, each of which shows one object, by object and variant."""
    by_object: dict[str, dict[str, Picture]] = {}
    for picture in read_object_set(*shards):
        by_object.setdefault(picture.objects[0], {})[picture.variant] = picture
    return by_object


def read_skipped(*shards: Path) -> pd.DataFrame:
    return join_shards([_read_part(shard, "skipped.parquet") for shard in shards], SKIPPED_COLUMNS)
