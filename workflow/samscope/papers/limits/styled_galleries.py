"""The figures that show the controlled texture experiment's images."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from samscope.core.errors import InputError
from samscope.core.masks import Mask
from samscope.datasets.object_set import Picture, read_variants
from samscope.papers.limits.results import Results
from samscope.render.figures import Drawing
from samscope.render.labels import label
from samscope.render.tiles import Tile, gallery, mask_tile, photo_tile
from samscope.synthesis.conditions import COMPOSITES, alphas, variant_name

# One object's images, by variant: its stages, and each composite at each intensity.
Variants: TypeAlias = Mapping[str, Picture]


def stages(results: Results) -> Drawing:
    """Figure 6: one object through every stage."""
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
    """Figure 7: one object at every intensity."""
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
    """Figure 11: a row of stages for each of several objects."""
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
    return [picture.stand_ins for variants in objects for picture in variants.values()]


def _intensities(images: Variants) -> int:
    return sum(variant.startswith(f"{COMPOSITES[0]}/") for variant in images)


def _mask(picture: Picture) -> Mask:
    return picture.mask(picture.objects[0])


def _tile(picture: Picture, title: str, outlined: bool = False) -> Tile:
    return photo_tile(picture.pixels(), title, _mask(picture) if outlined else None)
