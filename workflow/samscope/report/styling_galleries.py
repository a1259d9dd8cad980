"""The figures that show the controlled texture experiment's images."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from matplotlib.figure import Figure

from samscope.datasets.object_set import Picture
from samscope.masks import Mask
from samscope.report.gallery import Tile, gallery, mask_tile, photo_tile
from samscope.report.labels import label
from samscope.styling.design import COMPOSITES, alphas, variant_name

# One object's images, by variant: its stages, and each composite at each intensity.
Variants: TypeAlias = Mapping[str, Picture]


def stages(objects: Sequence[Variants]) -> tuple[Figure, str]:
    """Figure 6: one object through every stage."""
    images = objects[0]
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
    return gallery(rows), "The inputs (left), and each composite up to the highest intensity."


def intensities(objects: Sequence[Variants]) -> tuple[Figure, str]:
    """Figure 7: one object at every intensity."""
    images = objects[0]
    shown = COMPOSITES[:2]
    rows = [
        [
            _tile(images[variant_name(composite, intensity)], f"α = {alpha:.0f}", outlined=True)
            for intensity, alpha in enumerate(alphas(_intensities(images)), start=1)
        ]
        for composite in shown
    ]
    return gallery(rows, [label(name) for name in shown]), "The object is outlined."


def more_examples(objects: Sequence[Variants]) -> tuple[Figure, str]:
    """Figure 11: a row of stages for each of several objects."""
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
    return gallery(rows), "Styled images are at the highest intensity."


def _intensities(images: Variants) -> int:
    return sum(variant.startswith(f"{COMPOSITES[0]}/") for variant in images)


def _mask(picture: Picture) -> Mask:
    return picture.mask(picture.objects[0])


def _tile(picture: Picture, title: str, outlined: bool = False) -> Tile:
    return photo_tile(picture.pixels(), title, _mask(picture) if outlined else None)
