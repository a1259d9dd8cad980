"""Removing each selected object from its photo."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from samscope.core.progress import track
from samscope.core.seeds import derive_rng
from samscope.core.store import Arrays, Store
from samscope.datasets.object_set import Picture, read_object_set
from samscope.datasets.writing import write_object_set
from samscope.synthesis.inpainting import (
    ATTEMPTS,
    INPAINTING_VERSION,
    Inpainter,
    biharmonic,
    remove_object,
)


def inpaint_backgrounds(
    selected: Path,
    out: Path,
    *,
    shard: dict[str, Any],
    store: str,
    seed: int,
    weights: Sequence[Path] = (),
    device: str = "cpu",
) -> None:
    load, identity, label = _diffusion(weights[0], device) if weights else _BIHARMONIC
    fills, pictures = Store(Path(store)), read_object_set(selected)

    def fill(picture: Picture) -> Arrays:
        [(name, mask)] = picture.masks()
        rng = derive_rng(seed, picture.dataset, picture.image, name, "inpaint")
        background = remove_object(picture.pixels(), mask, load(), rng)
        return {} if background is None else {"background": background}

    with write_object_set(out, shard["dataset"]) as writer:
        for picture in track(pictures, "inpaint"):
            key = [INPAINTING_VERSION, picture.content, identity, seed]
            if filled := fills.arrays(key, partial(fill, picture)):
                writer.add(picture.derive("background", label), filled["background"], masks=None)
            else:
                writer.skip(picture.image, f"the safety filter refused all {ATTEMPTS} fills")
    print(f"Inpainted {fills.made} of {len(pictures)} images.")


_BIHARMONIC = (lambda: biharmonic), "biharmonic", "biharmonic fill"


def _diffusion(weights: Path, device: str) -> tuple[Callable[[], Inpainter], str, str]:
    """A loader of the pipeline, its weights' hash and its label."""
    # The stand-in shouldn't have to wait for these imports.
    from samscope.models.diffusion import DiffusionInpainter
    from samscope.models.hardware import resolve_device
    from samscope.models.weights import Weights

    model = Weights.from_record(weights)
    load = cache(partial(DiffusionInpainter, model, resolve_device(device)))
    return load, f"{model.sha256} {model.variant}", model.stand_in
