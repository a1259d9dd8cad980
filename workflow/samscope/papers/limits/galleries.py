"""The Limits paper's example figures. It chose its examples by hand; we take metric quantiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from samscope.core.errors import InputError
from samscope.core.masks import bounding_box, box_slices, decode_rle
from samscope.measures.settings import CPR, DOGD, SEPARABILITY
from samscope.papers.limits.results import Results
from samscope.render.figures import Drawing
from samscope.render.labels import label
from samscope.render.tiles import ERROR_KEY, Tile, error_tile, gallery, mask_tile, photo_tile


def failures(results: Results) -> Drawing:
    """Figure 1: tree-like objects on the left, and hardly separable ones on the right."""
    left = _quantiles(_of_role(results, "detailed", results.outcomes), CPR.column, [1, 0.9, 0.8])
    instances = _of_role(results, "instances", results.outcomes)
    right = _quantiles(instances, SEPARABILITY.column, [0, 0.1, 0.2])
    titles = [f"CPR {value:.2f}" for value in left[CPR.column]]
    titles += [f"Separability {value:.2f}" for value in right[SEPARABILITY.column]]
    shown = pd.concat([left, right])
    columns = [
        _triptych(row, results, f"{label(row['dataset'])}\n{title}")
        for row, title in zip(shown.to_dict("records"), titles, strict=True)
    ]
    note = f"Highly tree-like objects (left) and hardly separable ones (right). {ERROR_KEY}"
    return Drawing(_triptych_gallery(columns, results), shown["stand_ins"], note)


def sources(results: Results) -> Drawing:
    """Figure 2: photos and masks of the sets that the synthetic shapes come from."""
    rows, shown = [], []
    for dataset in results.datasets:
        objects = results.objects[results.objects["dataset"] == dataset]
        has_photo = np.array(
            [bool(results.pictures[dataset, image].photo) for image in objects["image"]]
        )
        # A row has four tiles. An object with a photo takes two.
        photos = min(int(has_photo.sum()), 2)
        chosen = pd.concat(
            _quantiles(part, CPR.column, np.linspace(0, 1, count + 2)[1:-1].tolist())
            for part, count in ((objects[has_photo], photos), (objects[~has_photo], 4 - 2 * photos))
            if count and len(part)
        )
        tiles = []
        for row in chosen.to_dict("records"):
            picture = results.pictures[dataset, row["image"]]
            tiles += [photo_tile(picture.pixels())] if picture.photo else []
            tiles.append(mask_tile(picture.mask(row["object"]), f"CPR {row[CPR.column]:.2f}"))
        rows.append(tiles)
        shown.append(chosen)
    figure = gallery(rows, [label(dataset) for dataset in results.datasets])
    note = "Masks at evenly spaced quantiles of CPR, after their photos where the set has any."
    return Drawing(figure, pd.concat(shown)["stand_ins"], note)


def by_tree_likeness(results: Results) -> Drawing:
    """Figure 3: synthetic objects from the least tree-like to the most."""
    shown = _quantiles(results.outcomes, CPR.column, np.linspace(0, 1, 6).tolist())
    columns = [
        _triptych(row, results, f"CPR {row[CPR.column]:.2f}\nDoGD {row[DOGD.column]:.3f}")
        for row in shown.to_dict("records")
    ]
    note = f"Evenly spaced quantiles of CPR, cropped, with the majority vote. {ERROR_KEY}"
    return Drawing(_triptych_gallery(columns, results), shown["stand_ins"], note)


def by_separability(results: Results) -> Drawing:
    """Figure 9: a hardly, a typically and a highly separable object of each data set."""
    strips, shown = [], []
    for dataset in results.datasets:
        objects = results.objects[results.objects["dataset"] == dataset]
        shown.append(_quantiles(objects, SEPARABILITY.column, [0.1, 0.5, 0.9]))
        tiles = []
        for row in shown[-1].to_dict("records"):
            picture = results.pictures[dataset, row["image"]]
            title = f"{label(dataset)}\nSeparability {row[SEPARABILITY.column]:.2f}"
            tiles.append(photo_tile(picture.pixels(), title, picture.mask(row["object"])))
        strips.append(tiles + [Tile()] * (3 - len(tiles)))
    figure = gallery(strips if len(strips) <= 3 else list(zip(*strips, strict=True)))
    note = "Outlined objects are at the 10%, 50% and 90% quantiles of separability."
    return Drawing(figure, pd.concat(shown)["stand_ins"], note)


def texture_variants(results: Results) -> Drawing:
    """Figure 12: the images that vote on an object, and its mask."""
    shown = _quantiles(results.distinct_objects, CPR.column, [0, 1 / 3, 2 / 3, 1])
    rows = []
    for name in shown["object"]:
        variants = [picture for picture in results.pictures.values() if name in picture.objects][:7]
        rows.append([photo_tile(picture.pixels()) for picture in variants])
        rows[-1].append(mask_tile(variants[0].mask(name)))
    figure = gallery(rows, [f"CPR {value:.2f}" for value in shown[CPR.column]])
    return Drawing(
        figure, shown["stand_ins"], "Each object with its pairs of textures, and its mask."
    )


def _of_role(results: Results, role: str, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["dataset"].isin(results.roles[role])]


def _quantiles(rows: pd.DataFrame, column: str, quantiles: Sequence[float]) -> pd.DataFrame:
    ranked = rows.dropna(subset=column).sort_values(column, kind="stable")
    if ranked.empty:
        raise InputError(f"No object of {', '.join(set(rows['dataset']))} has a defined {column}.")
    return ranked.iloc[list(dict.fromkeys(round(q * (len(ranked) - 1)) for q in quantiles))]


def _triptych(row: Mapping[Any, Any], results: Results, title: str) -> list[Tile]:
    """An object's photo, mask and prediction, cropped to a square around it."""
    picture = results.pictures[row["dataset"], row["image"]]
    truth, predicted = picture.mask(row["object"]), decode_rle(row["mask"], picture.shape)
    if (void := picture.void()) is not None:
        predicted = predicted & (truth | ~void)
    x0, y0, x1, y1 = bounding_box(truth)
    reach = int(0.6 * max(x1 - x0, y1 - y0, 32))
    left, top = (
        int(np.clip(centre - reach, 0, max(side - 2 * reach, 0)))
        for centre, side in (((x0 + x1) // 2, picture.width), ((y0 + y1) // 2, picture.height))
    )
    crop = box_slices((left, top, left + 2 * reach - 1, top + 2 * reach - 1))
    return [
        photo_tile(picture.pixels()[crop], title),
        mask_tile(truth[crop]),
        error_tile(predicted[crop], truth[crop], f"IoU {row['iou']:.2f}"),
    ]


def _triptych_gallery(columns: list[list[Tile]], results: Results) -> Figure:
    return gallery(list(zip(*columns, strict=True)), ["Image", "Mask", label(results.models[0])])
