"""The benchmark's subjects, and its table of trials.

A trial is a row of scores in which `inclusion` and `exclusion` name the sources of the two kinds
of point. Of an annotator's steps, one is `reported` in the tables.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from samscope.core.errors import InputError
from samscope.core.seeds import stable_hash
from samscope.core.stand_ins import merge_stand_ins
from samscope.datasets.object_set import OBJECT_KEY, Picture, read_object_set
from samscope.datasets.pointprompt import CONVERTED_TWICE
from samscope.methods.scores import select

TRIAL_KEY = [*OBJECT_KEY, "inclusion", "exclusion", "annotator", "step"]


def read_subjects(
    object_sets: Sequence[Path], per_image: int | None, seed: int, seismic_twice: bool = False
) -> list[Picture]:
    """Every object, or a random `per_image` of each image's, each as a picture of its own.

    With `seismic_twice`, a seismic image has the pixels that the authors' automated runs saw.
    """
    subjects = []
    pictures = {(each.dataset, each.image): each for each in read_object_set(*object_sets)}
    for picture in pictures.values():
        names = sorted(picture.objects, key=lambda name: stable_hash(seed, picture.image, name))
        if per_image and len(names) > per_image:
            label = f"at most {per_image} objects of an image"
            picture = replace(picture, stand_ins=merge_stand_ins([picture.stand_ins, label]))
        twice = pictures.get((picture.dataset, picture.derive(CONVERTED_TWICE).image))
        if seismic_twice and twice:
            picture = replace(picture, photo=twice.photo, digest=twice.digest)
        subjects += [picture.only(name) for name in sorted(names[:per_image])]
    if not subjects:
        raise InputError(f"{object_sets[0].parent.name} has no usable object. skipped/ says why.")
    return subjects


def key_of(subject: Picture) -> tuple[str, str, str]:
    return subject.dataset, subject.image, subject.objects[0]


def first_iou(scores: pd.DataFrame) -> pd.Series:
    """Of SAM's first mask, which is the one that the paper scores."""
    return select(scores, "first")["iou"]
