"""The objects of the benchmark, each with the store that holds its image's features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.random import Generator

from samscope.datasets.object_set import Picture, read_object_set
from samscope.datasets.pointprompt import CONVERTED_TWICE
from samscope.errors import InputError
from samscope.masks import Mask
from samscope.models.feature_store import FeatureStore
from samscope.models.scoring import open_store
from samscope.seeds import derive_rng, stable_hash
from samscope.stand_ins import merge_stand_ins


@dataclass(frozen=True, eq=False)
class Subject:
    """`scrambled` is a seismic image as the authors' automated runs saw it."""

    picture: Picture
    name: str
    store: FeatureStore
    scrambled: Picture | None = None

    @property
    def key(self) -> tuple[str, str, str]:
        return self.picture.dataset, self.picture.image, self.name

    def truth(self) -> Mask:
        return self.picture.mask(self.name)

    def seen(self, seismic_twice: bool) -> Picture:
        return self.scrambled if seismic_twice and self.scrambled else self.picture

    def rng(self, seed: int, purpose: str) -> Generator:
        return derive_rng(seed, *self.key, purpose)


def read_subjects(
    object_sets: Sequence[Path], embedded: Sequence[Path], per_image: int | None, seed: int
) -> list[Subject]:
    """Every object, or a random `per_image` of each image's."""
    subjects = []
    for object_set, record in zip(object_sets, embedded, strict=True):
        store = open_store(record)
        pictures = {picture.image: picture for picture in read_object_set(object_set)}
        for picture in pictures.values():
            names = sorted(picture.objects, key=lambda name: stable_hash(seed, picture.image, name))
            if per_image and len(names) > per_image:
                label = f"at most {per_image} objects of an image"
                picture = replace(picture, stand_ins=merge_stand_ins([picture.stand_ins, label]))
            scrambled = pictures.get(picture.derive(CONVERTED_TWICE).image)
            subjects += [Subject(picture, name, store, scrambled) for name in names[:per_image]]
    if not subjects:
        raise InputError(f"{object_sets[0].parent.name} has no usable object. skipped/ says why.")
    return sorted(subjects, key=lambda subject: subject.key)
