"""Encoded images on disk, keyed on pixels, weights, precision and the encoder's version.

Snakemake never deletes these files, so a job that is re-run or resumed finds what was encoded.
"""

import shutil
from pathlib import Path

import safetensors.torch

from samscope.errors import InputError
from samscope.models.features import Maps
from samscope.storage import atomic


class FeatureStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @staticmethod
    def folder_name(weights_sha256: str, precision: str, encoder_version: int) -> str:
        return f"{weights_sha256[:16]}-{precision}-v{encoder_version}"

    def __contains__(self, digest: str) -> bool:
        return self._path(digest).exists()

    def require_room(self, count: int, example: Maps) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        needed = count * sum(values.nbytes for values in example.values())
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise InputError(
                f"Features for {count} images need {needed / 2**20:,.0f} MiB in {self._folder}, "
                f"but only {free / 2**20:,.0f} MiB are free."
            )

    def save(self, digest: str, maps: Maps) -> None:
        with atomic(self._path(digest), shared=True) as draft:
            draft.write_bytes(safetensors.torch.save({name: maps[name].cpu() for name in maps}))

    def load(self, digest: str) -> Maps:
        if digest not in self:
            raise InputError(
                f"Stored features are gone from {self._folder}. "
                "Encode them again with `--forcerun embed_images`."
            )
        return safetensors.torch.load_file(self._path(digest))

    def _path(self, digest: str) -> Path:
        return self._folder / f"{digest}.safetensors"
