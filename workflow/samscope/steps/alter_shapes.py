"""Warp each selected object."""

from pathlib import Path
from typing import Any

from samscope.datasets.object_set import read_object_set, write_object_set
from samscope.progress import track
from samscope.seeds import derive_rng
from samscope.styling.warp import ATTEMPTS, alter_shape


def run(selected: Path, out: Path, *, shard: dict[str, Any], seed: int) -> None:
    with write_object_set(out, shard["dataset"]) as writer:
        for picture in track(read_object_set(selected), "warp"):
            [(name, mask)] = picture.masks()
            rng = derive_rng(seed, picture.dataset, picture.image, name, "warp")
            if (warped := alter_shape(picture.pixels(), mask, rng)) is None:
                writer.skip(picture.image, f"nothing was left of it after {ATTEMPTS} warps")
            else:
                writer.add(picture.derive("warped"), warped[0], [(name, warped[1])])
