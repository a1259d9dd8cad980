"""Inpainting, which removes an object from its photo."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

import cv2
import numpy as np
from skimage.morphology import disk
from skimage.restoration import inpaint_biharmonic

from samscope.core.cache import Arrays, Cache
from samscope.core.code_hash import code_hash
from samscope.core.hashing import derive_rng
from samscope.core.images import RGB
from samscope.core.masks import Mask
from samscope.core.messages import track
from samscope.datasets.object_set import ImageRecord, read_object_set, write_object_set
from samscope.papers.limits.experiments.composites import PAPER_SIDE

ATTEMPTS = 4
# Wide enough to take the object's fringe with it, and VOC's void band too.
_MARGIN_AT_PAPER_SIDE = 10

# From a photo, its hole and a seed to a filled photo, or None if a safety filter refused it.
Inpainter: TypeAlias = Callable[[RGB, Mask, int], RGB | None]


def hole_around(mask: Mask) -> Mask:
    """Return the region to inpaint: the mask with a margin."""
    radius = max(round(_MARGIN_AT_PAPER_SIDE * len(mask) / PAPER_SIDE), 1)
    return cv2.dilate(mask.astype(np.uint8), disk(radius)).astype(bool)


def remove_object(
    photo: RGB, mask: Mask, inpaint: Inpainter, rng: np.random.Generator
) -> RGB | None:
    """Inpaint the object, or return None if a safety filter refuses every attempt.

    Only the hole is taken from the inpainter, since a diffusion model alters every pixel.
    """
    hole = hole_around(mask)
    for seed in rng.integers(2**31, size=ATTEMPTS):
        if (filled := inpaint(photo, hole, int(seed))) is not None:
            return np.where(hole[..., None], filled, photo)
    return None


def biharmonic(photo: RGB, hole: Mask, seed: int) -> RGB:
    """Fill the hole smoothly, with no texture. This stands in for a diffusion model."""
    filled = inpaint_biharmonic(photo, hole, channel_axis=-1)
    return np.asarray(np.rint(filled.clip(0, 1) * 255), np.uint8)


def inpaint_backgrounds(
    selected: Path,
    out: Path,
    *,
    shard: dict[str, Any],
    cache_dir: str,
    seed: int,
    weights: Sequence[Path] = (),
    device: str = "cpu",
) -> None:
    """Write each selected object's background: by diffusion with `weights`, or else biharmonic."""
    load, identity, label = _diffusion(weights[0], device) if weights else _BIHARMONIC
    backgrounds, records = Cache(Path(cache_dir)), read_object_set(selected)

    def fill(record: ImageRecord) -> Arrays:
        [(name, mask)] = record.masks()
        rng = derive_rng(seed, record.dataset, record.image, name, "inpaint")
        background = remove_object(record.pixels(), mask, load(), rng)
        return {} if background is None else {"background": background}

    with write_object_set(out, shard["dataset"]) as writer:
        for record in track(records, "inpaint"):
            key = [code_hash(inpaint_backgrounds), record.content, identity, seed]
            if filled := backgrounds.arrays(key, partial(fill, record)):
                writer.add(record.derive("background", label), filled["background"], masks=None)
            else:
                writer.skip(record.image, f"the safety filter refused all {ATTEMPTS} fills")
    print(f"Inpainted {backgrounds.made} of {len(records)} images.")


_BIHARMONIC = (lambda: biharmonic), "biharmonic", "biharmonic fill"


def _diffusion(weights: Path, device: str) -> tuple[Callable[[], Inpainter], str, str]:
    """Return a loader of the pipeline, its weights' hash and its label."""
    # The stand-in shouldn't have to wait for these imports.
    from samscope.models.devices import resolve_device
    from samscope.models.stable_diffusion import DiffusionInpainter
    from samscope.models.weights import Weights

    model = Weights.from_record(weights)
    load = cache(partial(DiffusionInpainter, model, resolve_device(device)))
    return load, f"{model.sha256} {model.variant}", model.stand_in
