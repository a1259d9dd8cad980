"""Object sets: images with their objects' masks, whatever read or generated them.

A shard is a folder with `images.parquet`, `skipped.parquet` and any generated photos. Photos
that were read from a data set stay where they are.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from itertools import starmap
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from samscope.datasets.pixels import read_photo
from samscope.errors import InputError
from samscope.masks import RGB, Mask, Shape, decode_rle, encode_rle
from samscope.stand_ins import merge_stand_ins
from samscope.storage import atomic, read_shards, read_table, write_table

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

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    def pixels(self) -> RGB:
        if not self.photo:
            raise InputError(f"{self.image} of {self.dataset} has a mask but no photo.")
        return read_photo(Path(self.photo))

    def mask(self, name: str) -> Mask:
        return decode_rle(self.object_rles[list(self.objects).index(name)], self.shape)

    def masks(self) -> Iterator[tuple[str, Mask]]:
        for name, rle in zip(self.objects, self.object_rles, strict=True):
            yield name, decode_rle(rle, self.shape)

    def void(self) -> Mask | None:
        return decode_rle(self.void_rle, self.shape) if self.void_rle else None

    def derive(self, variant: str, *stand_ins: str) -> "Picture":
        """The description of an image that is generated from this one."""
        labels = merge_stand_ins([self.stand_ins, *stand_ins])
        name = f"{self.image}#{variant}"
        return replace(self, image=name, variant=variant, stand_ins=labels, photo="")

    def key(self, name: str) -> dict[str, str]:
        return dict(zip(OBJECT_KEY, (self.dataset, self.image, name), strict=True))


class ObjectSetWriter:
    def __init__(self, folder: Path, dataset: str) -> None:
        self._folder = folder
        self._dataset = dataset
        self._pictures: list[Picture] = []
        self._skipped: list[tuple[str, str, str, str]] = []

    def add(
        self,
        picture: Picture,
        pixels: RGB | None,
        masks: Iterable[tuple[str, Mask]] | None,
        void: Mask | None = None,
    ) -> None:
        """Store `pixels` unless `picture.photo` names their file. Textures have no `masks`."""
        rles = {
            name: encode_rle(mask)
            for name, mask in masks or ()
            if self._accept(picture.image, name, mask)
        }
        if masks is not None and not rles:
            self.skip(picture.image, "it has no object")
            return
        if pixels is not None:
            digest = _digest(pixels)
            picture = replace(picture, digest=digest, photo=picture.photo or f"{digest}.png")
            if not Path(picture.photo).is_absolute():
                Image.fromarray(pixels).save(self._folder / picture.photo, compress_level=1)
        void_rle = encode_rle(void) if void is not None and void.any() else ""
        self._pictures.append(
            replace(picture, objects=list(rles), object_rles=list(rles.values()), void_rle=void_rle)
        )

    def skip(self, image: str, reason: str, object_name: str = "") -> None:
        self._skipped.append((self._dataset, image, object_name, reason))

    def carry_skipped(self, *earlier_stages: Path) -> None:
        self._skipped += read_skipped(*earlier_stages).itertuples(index=False, name=None)

    def finish(self) -> None:
        columns = [field.name for field in fields(Picture)]
        images = pd.DataFrame(map(asdict, self._pictures), columns=columns)
        write_table(self._folder / "images.parquet", images)
        skipped = pd.DataFrame(self._skipped, columns=SKIPPED_COLUMNS)
        write_table(self._folder / "skipped.parquet", skipped)

    def _accept(self, image: str, name: str, mask: Mask) -> bool:
        if not mask.any():
            self.skip(image, "the mask is empty", name)
        elif mask.all():
            self.skip(image, "the mask fills the whole image", name)
        else:
            return True
        return False


@contextmanager
def write_object_set(folder: Path, dataset: str) -> Iterator[ObjectSetWriter]:
    with atomic(folder) as draft:
        draft.mkdir()
        writer = ObjectSetWriter(draft, dataset)
        yield writer
        writer.finish()


def read_object_set(*shards: Path) -> list[Picture]:
    pictures = [
        replace(picture, photo=picture.photo and str(shard / picture.photo))
        for shard in shards
        for picture in starmap(
            Picture, read_table(shard / "images.parquet").itertuples(index=False)
        )
    ]
    return sorted(pictures, key=lambda picture: (picture.dataset, picture.image))


def read_variants(*shards: Path) -> dict[str, dict[str, Picture]]:
    """The images of a generated set, each of which shows one object, by object and variant."""
    by_object: dict[str, dict[str, Picture]] = {}
    for picture in read_object_set(*shards):
        by_object.setdefault(picture.objects[0], {})[picture.variant] = picture
    return by_object


def read_skipped(*shards: Path) -> pd.DataFrame:
    return read_shards([shard / "skipped.parquet" for shard in shards], SKIPPED_COLUMNS)


def _digest(pixels: RGB) -> str:
    digest = hashlib.sha256(str(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()[:32]
