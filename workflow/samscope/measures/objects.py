"""The `objects` table: each object's measures of shape and texture, and its kind of difficulty."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray

from samscope.core.cache import Cache
from samscope.core.code_hash import code_hash
from samscope.core.hashing import derive_rng
from samscope.core.masks import Mask
from samscope.datasets.object_set import OBJECT_KEY, ImageRecord
from samscope.measures.registry import MEASURES, TREE_LIKE_CPR, Measure

if TYPE_CHECKING:
    from samscope.models.resnet import ResNetStem

_INHERITED = ["group", "variant", "origin", "stand_ins", "height", "width"]

# Halfway from what noise scores to what a distinct object does.
LOW_SEPARABILITY = 0.8
# Pixels at the size SAM sees. Below this even a disc has a tree's CPR.
SMALL_SIZE = 32 * 32


@dataclass(frozen=True)
class ObjectSample:
    """What a measure is given: one object's mask, and the config's settings for the measures.

    A measure of texture also gets `texture(rectify)`, which returns the image's texture features.
    """

    mask: Mask
    settings: Mapping[str, Any]
    rng: Generator
    texture: Callable[[bool], NDArray[Any]] | None = None


def measure_shapes(
    records: Iterable[ImageRecord], settings: Mapping[str, Any], seed: int
) -> pd.DataFrame:
    """Tabulate each object's identity and area, and the measures that need only its mask."""
    measures = {name: each for name, each in MEASURES.items() if not each.of_texture}
    rows = []
    for record in records:
        inherited = {name: getattr(record, name) for name in _INHERITED}
        for name, mask in record.masks():
            row = record.key(name) | inherited
            row |= {"category": record.category(name), "area": np.count_nonzero(mask)}
            for purpose, measure in measures.items():
                row |= measure.compute(
                    ObjectSample(mask, settings, _rng(seed, record, name, purpose))
                )
            rows.append(row)
    return _table(rows, [*_INHERITED, "category", "area"], measures)


def measure_textures(
    records: Iterable[ImageRecord],
    stem: "ResNetStem",
    settings: Mapping[str, Any],
    seed: int,
    cache: Cache | None = None,
) -> pd.DataFrame:
    """Tabulate the measures that need the photo's ResNet features, through the cache if given."""
    measures = {name: each for name, each in MEASURES.items() if each.of_texture}
    rows = []
    for record in records:
        of_image: list[dict[str, Any]] = [record.key(name) for name in record.objects]
        for purpose, measure in measures.items():
            make = partial(_measure_texture, record, purpose, measure, stem, settings, seed)
            code = code_hash(_measure_texture, repr(measure), "samscope.models.resnet:ResNetStem")
            key = [code, purpose, record.content, stem.weights.sha256, settings, seed]
            computed = cache.rows(key, make) if cache else make()
            for row, values in zip(of_image, computed, strict=True):
                row |= values
        rows += of_image
    return _table(rows, [], measures).assign(stand_ins=stem.weights.stand_in)


def _measure_texture(
    record: ImageRecord,
    purpose: str,
    measure: Measure,
    stem: "ResNetStem",
    settings: Mapping[str, Any],
    seed: int,
) -> list[dict[str, float]]:
    texture = lru_cache(partial(stem, record.pixels()))
    return [
        measure.compute(ObjectSample(mask, settings, _rng(seed, record, name, purpose), texture))
        for name, mask in record.masks()
    ]


def _rng(seed: int, record: ImageRecord, name: str, purpose: str) -> Generator:
    return derive_rng(seed, record.dataset, record.image, name, purpose)


def _table(
    rows: list[dict[str, Any]], columns: list[str], measures: Mapping[str, Measure]
) -> pd.DataFrame:
    if rows:
        return pd.DataFrame(rows)
    reported = [column for measure in measures.values() for column in measure.reported.values()]
    return pd.DataFrame(columns=[*OBJECT_KEY, *columns, *reported])


def area_at_1024(objects: pd.DataFrame) -> pd.Series:
    """Return each object's area in pixels once its image's longest side is 1024, as SAM sees it."""
    return objects["area"] * (1024 / objects[["height", "width"]].max(axis=1)) ** 2


def difficulty_kinds(
    size: pd.Series, cpr: pd.Series, separability: pd.Series
) -> dict[str, pd.Series]:
    """Mark the objects of each kind, by our own thresholds. An object may be of two kinds."""
    small = size < SMALL_SIZE
    tree_like, faint = (cpr >= TREE_LIKE_CPR) & ~small, (separability < LOW_SEPARABILITY) & ~small
    ordinary = ~(small | tree_like | faint)
    return {"tree_like": tree_like, "low_contrast": faint, "small": small, "ordinary": ordinary}
