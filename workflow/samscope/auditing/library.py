"""`samscope.measure` and `samscope.evaluate`: an audit's two tables, without the workflow."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from samscope.auditing.tables import AUDITED_COLUMNS, OBJECT_COLUMNS, join_measures, score_image
from samscope.core.errors import InputError
from samscope.core.images import RGB, as_rgb
from samscope.core.masks import as_mask, encode_rle
from samscope.core.messages import track
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.user_data import USER_DATASET, Item
from samscope.measures.objects import measure_shapes, measure_textures
from samscope.measures.separability import load_stem
from samscope.methods.custom_model import CustomModel
from samscope.methods.evaluation import Counts, Options
from samscope.methods.point_prompts import default_saliency
from samscope.methods.registry import METHODS, Method, strategy
from samscope.models.predictor import load_model
from samscope.models.registry import TEXTURE_NETWORK

_SEED = 0
_MEASURE_SETTINGS = {"longest_side": 1024, "dogd_region": "frame", "recipe": "code", "sweep": False}


@dataclass(frozen=True)
class _InMemory(ImageRecord):
    array: RGB = field(kw_only=True)

    def pixels(self) -> RGB:
        return self.array


def measure(data: Iterable[Item]) -> pd.DataFrame:
    """Each object's area, CPR, DoGD and separability, as in an audit's objects.csv."""
    stem = load_stem(TEXTURE_NETWORK[1])
    parts = [
        join_measures(
            measure_shapes([record], _MEASURE_SETTINGS, _SEED),
            measure_textures([record], stem, _MEASURE_SETTINGS, _SEED),
        )[OBJECT_COLUMNS]
        for record in _pictures(data, "measure")
    ]
    return _in_order(pd.concat(parts) if parts else pd.DataFrame(columns=OBJECT_COLUMNS))


def evaluate(
    data: Iterable[Item],
    model: Any = "vit_b",
    prompts: Sequence[str | Callable[..., Any]] = ("box",),
    points: tuple[int, int] = (5, 2),
) -> pd.DataFrame:
    """Score a model on each object under each prompt, as in an audit's scores.csv.

    `model` is a name or a path that `load_model` takes, or any object with `embed(image)` and
    `predict(features, points=None, labels=None, box=None)`. A prompt is one of the audit's names,
    or a function of `(image, region, n, rng)` that gives up to `n` (x, y) points for the region.
    `points` are the numbers of inclusion and exclusion points.
    """
    methods = [
        _method(each)
        for each in ([prompts] if isinstance(prompts, str) or callable(prompts) else prompts)
    ]
    if repeated := [
        name for name, count in Counter(each.name for each in methods).items() if count > 1
    ]:
        raise InputError(
            f"prompts has two named {repeated[0]!r}, whose rows couldn't be told apart."
        )
    counts = Counts.checked(points)
    if isinstance(model, str | Path):
        segmenter = CustomModel(load_model(model), str(model))
    else:
        segmenter = CustomModel(model, getattr(model, "name", type(model).__name__))
    needs_saliency = any(method.needs_saliency for method in methods)
    options = Options(counts, _SEED, saliency=default_saliency("auto") if needs_saliency else None)
    rows = [
        row
        for record in _pictures(data, "evaluate")
        for method in methods
        for row in score_image(record, method, segmenter, options)
    ]
    return _in_order(pd.DataFrame(rows, columns=AUDITED_COLUMNS))


def _method(prompt: str | Callable[..., Any]) -> Method:
    if callable(prompt):
        return strategy(getattr(prompt, "__name__", type(prompt).__name__), prompt)
    if prompt not in METHODS:
        raise InputError(
            f"prompts has {prompt!r}, which is neither a function nor one of {', '.join(METHODS)}."
        )
    return METHODS[prompt]


def _pictures(data: Iterable[Item], label: str) -> Iterator[ImageRecord]:
    for item in track(data, label):
        image = as_rgb(item.image)
        masks = {str(name): as_mask(mask) for name, mask in item.masks.items()}
        for name, mask in masks.items():
            if mask.shape != image.shape[:2] or not mask.any():
                raise InputError(
                    f"Object {name} of {item.name} is empty, or not of its image's size."
                )
        if masks:
            yield _InMemory(
                USER_DATASET,
                item.name,
                item.name,
                image.shape[0],
                image.shape[1],
                void_rle="" if item.void is None else encode_rle(as_mask(item.void)),
                objects=list(masks),
                object_rles=list(map(encode_rle, masks.values())),
                categories=[item.categories.get(name, "") for name in item.masks],
                array=image,
            )


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["image", "object"], kind="stable", ignore_index=True)
