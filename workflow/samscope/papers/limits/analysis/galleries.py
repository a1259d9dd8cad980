"""The Limits paper's example figures. It chose its examples by hand; we take metric quantiles."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from samscope.core.errors import InputError
from samscope.core.masks import Mask, bounding_box, box_slices, decode_rle
from samscope.datasets.object_set import ImageRecord, read_variants
from samscope.measures.registry import CPR, DOGD, SEPARABILITY
from samscope.papers.limits.experiments.composites import COMPOSITES, alphas, variant_name
from samscope.papers.limits.results import Results
from samscope.render.figures import (
    ERROR_KEY,
    Drawing,
    Tile,
    error_tile,
    gallery,
    mask_tile,
    photo_tile,
)
from samscope.render.labels import label

# One object's images, by variant: its stages, and each composite at each intensity.
Variants: TypeAlias = Mapping[str, ImageRecord]


def failures(results: Results) -> Drawing:
    """Draw Figure 1: tree-like objects on the left, and hardly separable ones on the right."""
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
    note = f"The tree-like ones are on the left. {ERROR_KEY}"
    return Drawing(_triptych_gallery(columns, results), shown["stand_ins"], note)


def sources(results: Results) -> Drawing:
    """Draw Figure 2: photos and masks of the sets that the synthetic shapes come from."""
    rows, shown = [], []
    for dataset in results.datasets:
        objects = results.objects[results.objects["dataset"] == dataset]
        has_photo = np.array(
            [bool(results.records[dataset, image].photo) for image in objects["image"]]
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
            record = results.records[dataset, row["image"]]
            tiles += [photo_tile(record.pixels())] if record.photo else []
            tiles.append(mask_tile(record.mask(row["object"]), f"CPR {row[CPR.column]:.2f}"))
        rows.append(tiles)
        shown.append(chosen)
    figure = gallery(rows, [label(dataset) for dataset in results.datasets])
    note = "Masks at evenly spaced quantiles of CPR, after their photos where the set has any."
    return Drawing(figure, pd.concat(shown)["stand_ins"], note)


def by_tree_likeness(results: Results) -> Drawing:
    """Draw Figure 3: synthetic objects from the least tree-like to the most."""
    shown = _quantiles(results.outcomes, CPR.column, np.linspace(0, 1, 6).tolist())
    columns = [
        _triptych(row, results, f"CPR {row[CPR.column]:.2f}\nDoGD {row[DOGD.column]:.3f}")
        for row in shown.to_dict("records")
    ]
    note = f"Evenly spaced quantiles of CPR, cropped, with the majority vote. {ERROR_KEY}"
    return Drawing(_triptych_gallery(columns, results), shown["stand_ins"], note)


def by_separability(results: Results) -> Drawing:
    """Draw Figure 9: a hardly, a typically and a highly separable object of each data set."""
    strips, shown = [], []
    for dataset in results.datasets:
        objects = results.objects[results.objects["dataset"] == dataset]
        shown.append(_quantiles(objects, SEPARABILITY.column, [0.1, 0.5, 0.9]))
        tiles = []
        for row in shown[-1].to_dict("records"):
            record = results.records[dataset, row["image"]]
            title = f"{label(dataset)}\nSeparability {row[SEPARABILITY.column]:.2f}"
            tiles.append(photo_tile(record.pixels(), title, record.mask(row["object"])))
        strips.append(tiles + [Tile()] * (3 - len(tiles)))
    figure = gallery(strips if len(strips) <= 3 else list(zip(*strips, strict=True)))
    note = "Outlined objects are at the 10%, 50% and 90% quantiles of separability."
    return Drawing(figure, pd.concat(shown)["stand_ins"], note)


def texture_variants(results: Results) -> Drawing:
    """Draw Figure 12: the images that vote on an object, and its mask."""
    shown = _quantiles(results.distinct_objects, CPR.column, [0, 1 / 3, 2 / 3, 1])
    rows = []
    for name in shown["object"]:
        variants = [record for record in results.records.values() if name in record.objects][:7]
        rows.append([photo_tile(record.pixels()) for record in variants])
        rows[-1].append(mask_tile(variants[0].mask(name)))
    figure = gallery(rows, [f"CPR {value:.2f}" for value in shown[CPR.column]])
    return Drawing(figure, shown["stand_ins"], "The last column is the mask.")


def _of_role(results: Results, role: str, rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["dataset"].isin(results.roles[role])]


def _quantiles(rows: pd.DataFrame, column: str, quantiles: Sequence[float]) -> pd.DataFrame:
    ranked = rows.dropna(subset=column).sort_values(column, kind="stable")
    if ranked.empty:
        raise InputError(f"No object of {', '.join(set(rows['dataset']))} has a defined {column}.")
    return ranked.iloc[list(dict.fromkeys(round(q * (len(ranked) - 1)) for q in quantiles))]


def _triptych(row: Mapping[Any, Any], results: Results, title: str) -> list[Tile]:
    """Draw an object's photo, mask and prediction, cropped to a square around it."""
    record = results.records[row["dataset"], row["image"]]
    ground_truth, predicted = record.mask(row["object"]), decode_rle(row["mask"], record.shape)
    if (void := record.void()) is not None:
        predicted = predicted & (ground_truth | ~void)
    x0, y0, x1, y1 = bounding_box(ground_truth)
    reach = int(0.6 * max(x1 - x0, y1 - y0, 32))
    left, top = (
        int(np.clip(centre - reach, 0, max(side - 2 * reach, 0)))
        for centre, side in (((x0 + x1) // 2, record.width), ((y0 + y1) // 2, record.height))
    )
    crop = box_slices((left, top, left + 2 * reach - 1, top + 2 * reach - 1))
    return [
        photo_tile(record.pixels()[crop], title),
        mask_tile(ground_truth[crop]),
        error_tile(predicted[crop], ground_truth[crop], f"IoU {row['iou']:.2f}"),
    ]


def _triptych_gallery(columns: list[list[Tile]], results: Results) -> Figure:
    return gallery(list(zip(*columns, strict=True)), ["Image", "Mask", label(results.models[0])])


def stages(results: Results) -> Drawing:
    """Draw Figure 6: one object through every stage."""
    images, *_ = objects = _objects(results)
    strongest = _intensities(images)
    rows = [
        [
            _tile(images[name], label(name), outlined=name == "original"),
            _tile(images[composite], label(composite)),
            mask_tile(_mask(images[composite]), "Its mask"),
            _tile(images[variant_name(composite, strongest)], "Styled"),
        ]
        for name, composite in zip(("original", "background", "texture"), COMPOSITES, strict=True)
    ]
    note = "The inputs (left), and each composite up to the highest intensity."
    return Drawing(gallery(rows), _stand_ins(objects), note)


def intensities(results: Results) -> Drawing:
    """Draw Figure 7: one object at every intensity."""
    images, *_ = objects = _objects(results)
    shown, extra = COMPOSITES[:2], results.extra_alpha
    levels = alphas(_intensities(images) - bool(extra), extra)
    rows = [
        [
            _tile(images[variant_name(composite, intensity)], f"α = {alpha:.0f}", outlined=True)
            for intensity, alpha in enumerate(levels, start=1)
        ]
        for composite in shown
    ]
    figure = gallery(rows, [label(name) for name in shown])
    return Drawing(figure, _stand_ins(objects), "The object is outlined.")


def more_examples(results: Results) -> Drawing:
    """Draw Figure 11: a row of stages for each of several objects."""
    objects = _objects(results)
    strongest = _intensities(objects[0])
    columns = {name: label(name) for name in ("original", "background", *COMPOSITES, "texture")}
    columns |= {variant_name(name, strongest): f"{label(name)}, styled" for name in COMPOSITES[:2]}
    rows = [
        [
            _tile(images[variant], title if row == 0 else "", outlined=variant == "original")
            for variant, title in columns.items()
        ]
        for row, images in enumerate(objects[:6])
    ]
    return Drawing(
        gallery(rows), _stand_ins(objects), "Styled images are at the highest intensity."
    )


def _objects(results: Results) -> Sequence[Variants]:
    if not (objects := list(read_variants(*results.composites, *results.object_sets).values())):
        raise InputError("No object came through the texture experiment. skipped/ says why.")
    return objects


def _stand_ins(objects: Sequence[Variants]) -> list[str]:
    return [record.stand_ins for variants in objects for record in variants.values()]


def _intensities(images: Variants) -> int:
    return sum(variant.startswith(f"{COMPOSITES[0]}/") for variant in images)


def _mask(record: ImageRecord) -> Mask:
    return record.mask(record.objects[0])


def _tile(record: ImageRecord, title: str, outlined: bool = False) -> Tile:
    return photo_tile(record.pixels(), title, _mask(record) if outlined else None)
