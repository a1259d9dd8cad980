"""Making an object set, image by image."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path

import pandas as pd
from PIL import Image

from samscope.core.atomic import atomic
from samscope.core.errors import setting
from samscope.core.files import without_home
from samscope.core.images import RGB, digest_pixels
from samscope.core.masks import Mask, border_of, encode_rle
from samscope.core.parquet import write_table
from samscope.core.progress import warn
from samscope.datasets.object_set import SKIPPED_COLUMNS, Picture, read_skipped


class Collector(ABC):
    """Takes the usable objects of each image, and lists the others with their reasons.

    `rules` counts the files that were read by each rule.
    """

    def __init__(self, dataset: str) -> None:
        self.dataset = dataset
        self._has_warned = False
        self.rules: Counter[str] = Counter()
        self.skipped: list[tuple[str, str, str, str]] = []

    def add(
        self,
        picture: Picture,
        pixels: RGB | None,
        masks: Iterable[tuple[str, Mask]] | None,
        void: Mask | None = None,
        category_of: Callable[[str], str] = lambda name: "",
    ) -> None:
        """A set of masks has no `pixels`, and a set of textures no `masks`."""
        rles = {
            name: encode_rle(mask)
            for name, mask in masks or ()
            if self._accept(picture.image, name, mask)
        }
        if masks is not None and not rles:
            self.skip(picture.image, "it has no object")
            return
        void_rle = encode_rle(void) if void is not None and void.any() else ""
        self._keep(
            replace(
                picture,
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
    def _keep(self, picture: Picture, pixels: RGB | None) -> None: ...

    def _accept(self, image: str, name: str, mask: Mask) -> bool:
        if not mask.any():
            self.skip(image, "the mask is empty", name)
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
    def __init__(self, folder: Path, dataset: str) -> None:
        super().__init__(dataset)
        self._folder = folder
        self._pictures: list[Picture] = []

    def carry_skipped(self, *earlier_stages: Path) -> None:
        self.skipped += read_skipped(*earlier_stages).itertuples(index=False, name=None)

    def finish(self) -> None:
        columns = [field.name for field in fields(Picture)]
        write_table(
            self._folder / "images.parquet",
            pd.DataFrame(map(asdict, self._pictures), columns=columns),
        )
        write_table(
            self._folder / "skipped.parquet", pd.DataFrame(self.skipped, columns=SKIPPED_COLUMNS)
        )

    def _keep(self, picture: Picture, pixels: RGB | None) -> None:
        """The pixels are stored unless `picture.photo` names their file."""
        if pixels is not None:
            digest = digest_pixels(pixels)
            picture = replace(picture, digest=digest, photo=picture.photo or f"{digest}.png")
            if not Path(picture.photo).is_absolute():
                Image.fromarray(pixels).save(self._folder / picture.photo, compress_level=1)
        self._pictures.append(picture)


@contextmanager
def write_object_set(folder: Path, dataset: str) -> Iterator[ObjectSetWriter]:
    with atomic(folder) as draft:
        draft.mkdir()
        writer = ObjectSetWriter(draft, dataset)
        yield writer
        writer.finish()
