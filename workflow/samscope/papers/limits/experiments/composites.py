"""The style transfer experiment's conditions, objects and composites.

Each object is cropped to a square, warped, and pasted on its inpainted background in three ways.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import morphology

from samscope.core.errors import InputError
from samscope.core.hashing import derive_rng, stable_hash
from samscope.core.images import RGB
from samscope.core.masks import Mask, bounding_box, label_components, resize_mask
from samscope.core.messages import track
from samscope.core.stand_ins import departure, merge_stand_ins
from samscope.datasets.object_set import (
    ImageRecord,
    ObjectSetWriter,
    Shard,
    read_object_set,
    write_object_set,
)

# Otherwise albumentations asks the network for its latest version when it is imported.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

PAPER_SIDE = 512
STRONGEST_ALPHA = 4000
COMPOSITES = ("controlled", "altered", "mixed")
_PAPER_COUNT = 484
_MIN_SHARE, _MAX_SHARE = 0.05, 0.25

_Candidate: TypeAlias = tuple[ImageRecord, str]

ATTEMPTS = 20
_MIN_PIECE_SHARE = 0.125
_SPECK_AREA = 63


def alphas(intensities: int, extra: float | None = None) -> list[float]:
    """Return the ratio of style weight to content weight at intensity 1, 2, and so on."""
    papers = [float(alpha) for alpha in np.linspace(1, STRONGEST_ALPHA, intensities)]
    return papers if extra is None else [*papers, float(extra)]


def variant_name(composite: str, intensity: int) -> str:
    return f"{composite}/{intensity}"


def choose_objects(
    sources: Sequence[ImageRecord],
    shard: Shard,
    writer: ObjectSetWriter,
    *,
    count: int,
    side: int,
    seed: int,
) -> None:
    """Draw objects of the paper's sizes at random, and crop each photo to its centre square."""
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
        record = ImageRecord(
            shard.dataset, name, group, side, side, origin=source.dataset, stand_ins=stand_ins
        )
        writer.add(record, pixels, [(name, mask)])


def _candidates(sources: Sequence[ImageRecord]) -> Iterator[_Candidate]:
    for record in sources:
        for name, mask in record.masks():
            area = np.count_nonzero(mask)
            survives_crop = 2 * np.count_nonzero(mask[_centre_square(record)]) >= area
            if _MIN_SHARE <= area / mask.size <= _MAX_SHARE and survives_crop:
                yield record, name


def _in_drawing_order(candidates: list[_Candidate], seed: int) -> list[_Candidate]:
    """Shuffle so that sources take turns, and each photo gives one object before any gives two."""
    candidates.sort(key=lambda c: stable_hash(seed, c[0].dataset, c[0].image, c[1], "select"))
    taken: Counter[tuple[str, str | int]] = Counter()
    turns = []
    for record, _ in candidates:
        taken[record.dataset, record.image] += 1
        lap = taken[record.dataset, record.image]
        taken[record.dataset, lap] += 1
        turns.append((lap, taken[record.dataset, lap]))
    return [candidates[index] for index in sorted(range(len(turns)), key=turns.__getitem__)]


def _centre_square(record: ImageRecord) -> tuple[slice, slice]:
    side = min(record.shape)
    top, left = (record.height - side) // 2, (record.width - side) // 2
    return slice(top, top + side), slice(left, left + side)


def elastic(side: int) -> Any:
    """Make the elastic warp, which moves pixels by about 17 px in an image of 512 px."""
    import albumentations  # The `models` env has none, and imports this module.

    scale = side / PAPER_SIDE
    # Uniform noise is what albumentations 1.3 drew. Today's default is a third as strong.
    return albumentations.ElasticTransform(
        alpha=2500 * scale**2, sigma=24 * scale, noise_distribution="uniform", p=1
    )


def alter_shape(photo: RGB, mask: Mask, rng: np.random.Generator) -> tuple[RGB, Mask] | None:
    """Warp a photo and its mask, and centre them on the object. Return None if it vanishes."""
    import albumentations

    grid = albumentations.GridDistortion(num_steps=20, distort_limit=0.99, normalized=False, p=1)
    for seed in rng.integers(2**31, size=ATTEMPTS):
        warp = albumentations.Compose([elastic(len(mask)), grid], seed=int(seed))
        warped = warp(image=photo, mask=mask.astype(np.uint8))
        shape = _clean(warped["mask"].astype(bool))
        if shape.any():
            offset = _centre(mask) - _centre(shape)
            shape = _without_small_pieces(ndimage.shift(shape, offset, order=0))
        if shape.any():
            return ndimage.shift(warped["image"], (*offset, 0), order=0), shape
    return None


def _clean(mask: Mask) -> Mask:
    """Keep the largest piece, smoothed, without specks or pinholes."""
    labels, areas = label_components(mask)
    if not len(areas):
        return mask
    brush = morphology.disk(2)
    smooth = morphology.closing(morphology.opening(labels == areas.argmax() + 1, brush), brush)
    solid = morphology.remove_small_holes(smooth, max_size=_SPECK_AREA)
    return np.asarray(morphology.remove_small_objects(solid, max_size=_SPECK_AREA))


def _without_small_pieces(mask: Mask) -> Mask:
    labels, areas = label_components(mask)
    return np.isin(labels, np.flatnonzero(areas >= _MIN_PIECE_SHARE * areas.sum()) + 1)


def _centre(mask: Mask) -> np.ndarray:
    x0, y0, x1, y1 = bounding_box(mask)
    return np.array([y0 + y1, x0 + x1]) // 2


def compose(
    background: RGB, photo: RGB, mask: Mask, warped: RGB, warped_mask: Mask
) -> dict[str, tuple[RGB, Mask]]:
    """Return each composite with its mask. `mixed` has the original shape and warped texture."""
    controlled = np.where(mask[..., None], photo, background)
    return {
        "controlled": (controlled, mask),
        "altered": (np.where(warped_mask[..., None], warped, background), warped_mask),
        "mixed": (np.where((mask & warped_mask)[..., None], warped, controlled), mask),
    }


def select_objects(
    sources: list[Path], out: Path, *, shard: dict[str, Any], dataset: dict[str, Any], seed: int
) -> None:
    """Write one shard of the objects to style."""
    part = Shard(**shard)
    with write_object_set(out, part.dataset) as writer:
        choose_objects(read_object_set(*sources), part, writer, **dataset, seed=seed)


def alter_shapes(selected: Path, out: Path, *, shard: dict[str, Any], seed: int) -> None:
    """Write the warped version of each selected object."""
    with write_object_set(out, shard["dataset"]) as writer:
        for record in track(read_object_set(selected), "warp"):
            [(name, mask)] = record.masks()
            rng = derive_rng(seed, record.dataset, record.image, name, "warp")
            if (warped := alter_shape(record.pixels(), mask, rng)) is None:
                writer.skip(record.image, f"nothing was left of it after {ATTEMPTS} warps")
            else:
                writer.add(record.derive("warped"), warped[0], [(name, warped[1])])


def compose_images(
    selected: Path,
    backgrounds: Path,
    warped: Path,
    textures: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    seed: int,
) -> None:
    """Write each object's three composites, with its original, background and texture."""
    if not (candidates := read_object_set(*textures)):
        raise InputError(f"datasets.{shard['dataset']}.textures has no usable image.")
    stages = {record.image: record for record in read_object_set(backgrounds, warped)}
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(selected, backgrounds, warped)
        for original in read_object_set(selected):
            background = stages.get(original.derive("background").image)
            altered = stages.get(original.derive("warped").image)
            if background is None or altered is None:
                continue
            [(name, mask)] = original.masks()
            rng = derive_rng(seed, original.dataset, original.image, name, "texture")
            drawn = candidates[rng.integers(len(candidates))]
            texture = np.asarray(Image.fromarray(drawn.pixels()).resize(original.shape))
            photo, empty = original.pixels(), background.pixels()
            images = compose(empty, photo, mask, altered.pixels(), altered.mask(name))
            images |= {
                "original": (photo, mask),
                "background": (empty, mask),
                "texture": (texture, mask),
            }
            source = replace(original, stand_ins=background.stand_ins)
            for variant, (pixels, ground_truth) in images.items():
                writer.add(source.derive(variant, drawn.stand_ins), pixels, [(name, ground_truth)])
