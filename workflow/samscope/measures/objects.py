"""The `objects` table, in two parts: what needs the mask alone, and what needs a network."""

from collections.abc import Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from samscope.core.seeds import derive_rng
from samscope.core.store import Store
from samscope.datasets.object_set import OBJECT_KEY, Picture
from samscope.measures.registry import MEASURES, Measure
from samscope.measures.specimen import Specimen

if TYPE_CHECKING:
    from samscope.models.texture_stem import TextureStem

_INHERITED = ["group", "variant", "origin", "stand_ins", "height", "width"]


def measure_shapes(
    pictures: Iterable[Picture], settings: Mapping[str, Any], seed: int
) -> pd.DataFrame:
    """Each object's identity and size, and the measures of its mask."""
    measures = {name: each for name, each in MEASURES.items() if not each.of_texture}
    rows = []
    for picture in pictures:
        inherited = {name: getattr(picture, name) for name in _INHERITED}
        for name, mask in picture.masks():
            row = (
                picture.key(name)
                | inherited
                | {"category": picture.category(name), "area": np.count_nonzero(mask)}
            )
            for purpose, measure in measures.items():
                row |= measure.compute(Specimen(mask, settings, _rng(seed, picture, name, purpose)))
            rows.append(row)
    return _table(rows, [*_INHERITED, "category", "area"], measures)


def measure_textures(
    pictures: Iterable[Picture],
    stem: "TextureStem",
    settings: Mapping[str, Any],
    seed: int,
    store: Store | None = None,
) -> pd.DataFrame:
    measures = {name: each for name, each in MEASURES.items() if each.of_texture}

    def compute(picture: Picture, purpose: str) -> list[dict[str, float]]:
        texture = cache(partial(stem, picture.pixels()))
        return [
            measures[purpose].compute(
                Specimen(mask, settings, _rng(seed, picture, name, purpose), texture)
            )
            for name, mask in picture.masks()
        ]

    rows = []
    for picture in pictures:
        of_picture: list[dict[str, Any]] = [picture.key(name) for name in picture.objects]
        for purpose, measure in measures.items():
            make = partial(compute, picture, purpose)
            key = [purpose, measure.version, picture.content, stem.weights.sha256, settings, seed]
            for row, values in zip(
                of_picture, store.rows(key, make) if store else make(), strict=True
            ):
                row |= values
        rows += of_picture
    return _table(rows, [], measures).assign(stand_ins=stem.weights.stand_in)


def _rng(seed: int, picture: Picture, name: str, purpose: str) -> Generator:
    return derive_rng(seed, picture.dataset, picture.image, name, purpose)


def _table(
    rows: list[dict[str, Any]], columns: list[str], measures: Mapping[str, Measure]
) -> pd.DataFrame:
    if rows:
        return pd.DataFrame(rows)
    reported = [column for measure in measures.values() for column in measure.reported.values()]
    return pd.DataFrame(columns=[*OBJECT_KEY, *columns, *reported])
