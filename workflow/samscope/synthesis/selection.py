"""Choosing the objects to style, and bringing each to a square of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image

from samscope.core.errors import InputError
from samscope.core.masks import resize_mask
from samscope.core.progress import track
from samscope.core.seeds import stable_hash
from samscope.core.shards import Shard
from samscope.core.stand_ins import departure, merge_stand_ins
from samscope.datasets.object_set import Picture
from samscope.datasets.writing import ObjectSetWriter
from samscope.synthesis.conditions import PAPER_SIDE

_PAPER_COUNT = 484
_MIN_SHARE, _MAX_SHARE = 0.05, 0.25

_Candidate: TypeAlias = tuple[Picture, str]


def select_objects(
    sources: Sequence[Picture],
    shard: Shard,
    writer: ObjectSetWriter,
    *,
    count: int,
    side: int,
    seed: int,
) -> None:
    chosen = _in_drawing_order(list(_candidates(sources)), seed)[:count]
    if not chosen:
        raise InputError(
            f"datasets.{shard.dataset}.objects has no object that covers {_MIN_SHARE:.0%} to "
            f"{_MAX_SHARE:.0%} of its image."
        )
    labels = [departure("objects", len(chosen), _PAPER_COUNT), departure("px", side, PAPER_SIDE)]
    for source, source_name in track(chosen, f"select {shard.dataset}"):
        if not shard.holds(group := f"{source.dataset}/{source.group}"):
            continue
        name = f"{source.dataset}/{source.image}:{source_name}"
        square = _centre_square(source)
        photo = Image.fromarray(source.pixels()[square])
        pixels = np.asarray(photo.resize((side, side), Image.Resampling.BILINEAR))
        mask = resize_mask(source.mask(source_name)[square], (side, side))
        stand_ins = merge_stand_ins([source.stand_ins, *labels])
        picture = Picture(
            shard.dataset, name, group, side, side, origin=source.dataset, stand_ins=stand_ins
        )
        writer.add(picture, pixels, [(name, mask)])


def _candidates(sources: Sequence[Picture]) -> Iterator[_Candidate]:
    for picture in sources:
        for name, mask in picture.masks():
            area = np.count_nonzero(mask)
            survives_crop = 2 * np.count_nonzero(mask[_centre_square(picture)]) >= area
            if _MIN_SHARE <= area / mask.size <= _MAX_SHARE and survives_crop:
                yield picture, name


def _in_drawing_order(candidates: list[_Candidate], seed: int) -> list[_Candidate]:
    """Random, but the sources take turns, and every photo gives one object before any gives two."""
    candidates.sort(key=lambda c: stable_hash(seed, c[0].dataset, c[0].image, c[1], "select"))
    taken: Counter[tuple[str, str | int]] = Counter()
    turns = []
    for picture, _ in candidates:
        taken[picture.dataset, picture.image] += 1
        lap = taken[picture.dataset, picture.image]
        taken[picture.dataset, lap] += 1
        turns.append((lap, taken[picture.dataset, lap]))
    return [candidates[index] for index in sorted(range(len(turns)), key=turns.__getitem__)]


def _centre_square(picture: Picture) -> tuple[slice, slice]:
    side = min(picture.shape)
    top, left = (picture.height - side) // 2, (picture.width - side) // 2
    return slice(top, top + side), slice(left, left + side)
