"""Remove each selected object from its photo."""

from pathlib import Path
from typing import Any

from samscope.datasets.object_set import read_object_set, write_object_set
from samscope.progress import track
from samscope.seeds import derive_rng
from samscope.storage import read_json
from samscope.styling.inpainting import ATTEMPTS, Inpainter, biharmonic, remove_object


def run(
    selected: Path,
    weights: list[Path],
    out: Path,
    *,
    shard: dict[str, Any],
    seed: int,
    device: str,
) -> None:
    inpaint, label = _diffusion(weights[0], device) if weights else (biharmonic, "biharmonic fill")
    with write_object_set(out, shard["dataset"]) as writer:
        for picture in track(read_object_set(selected), "inpaint"):
            [(name, mask)] = picture.masks()
            rng = derive_rng(seed, picture.dataset, picture.image, name, "inpaint")
            background = remove_object(picture.pixels(), mask, inpaint, rng)
            if background is None:
                writer.skip(picture.image, f"the safety filter refused all {ATTEMPTS} fills")
            else:
                writer.add(picture.derive("background", label), background, masks=None)


def _diffusion(weights: Path, device: str) -> tuple[Inpainter, str]:
    # The stand-in shouldn't have to wait for these imports.
    from samscope.models.diffusion import DiffusionInpainter
    from samscope.models.hardware import resolve_device
    from samscope.models.weights import Weights

    model = Weights(**read_json(weights))
    return DiffusionInpainter(model, resolve_device(device)), model.stand_in
