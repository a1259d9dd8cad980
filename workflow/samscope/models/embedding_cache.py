"""Encoded images on disk, keyed on pixels, weights, precision and the encoder's code.

Snakemake never deletes these files, so a job that is re-run or resumed finds what was encoded.
"""

import shutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from samscope.core.code_hash import code_hash
from samscope.core.errors import InputError
from samscope.core.file_io import atomic
from samscope.core.images import RGB
from samscope.core.messages import track
from samscope.models.encoder import Encoder, Maps
from samscope.models.predictor import load_encoder
from samscope.models.weights import Checkpoint


class EmbeddingCache:
    """The embeddings of one model in one precision, each under the digest of its image.

    With `blocks`, it is another cache, whose entries also hold those blocks' outputs.
    """

    def __init__(
        self,
        root: Path,
        weights: Checkpoint,
        device: torch.device,
        precision: str,
        blocks: Sequence[int] = (),
    ) -> None:
        kept = "".join(f"-block{index}" for index in blocks)
        self.folder = root / f"{weights.sha256[:16]}-{precision}-{code_hash(EmbeddingCache)}{kept}"
        self._weights, self._device, self.precision = weights, device, precision
        self._blocks = blocks
        self._checked: set[str] = set()

    def load(self, digest: str) -> Maps | None:
        """Load an image's maps, or return None if they are missing or damaged."""
        try:
            with safetensors.safe_open(self._path(digest), "pt") as file:
                maps = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                recorded = (file.metadata() or {}).get("crc32")
        except (OSError, safetensors.SafetensorError):
            return None
        if recorded and digest not in self._checked and recorded != _checksum(maps):
            return None
        self._checked.add(digest)
        return maps

    def encode_missing(self, images: Mapping[str, Callable[[], RGB]], label: str) -> int:
        """Encode those of `images`, given by digest, that the cache lacks, and return how many."""
        if not (missing := [digest for digest in images if self.load(digest) is None]):
            return 0
        encoded = self._encoder.encode_all(missing, lambda digest: images[digest]())
        for position, (digest, maps) in enumerate(zip(track(missing, label), encoded, strict=True)):
            if position == 0:  # The first image shows how much room each takes.
                self.require_room(len(missing), maps)
            on_host = {name: values.cpu() for name, values in maps.items()}
            with atomic(self._path(digest), shared=True) as draft:
                draft.write_bytes(safetensors.torch.save(on_host, {"crc32": _checksum(on_host)}))
        return len(missing)

    def free_encoder(self) -> None:
        """Give back the encoder's memory. It is loaded again if it is needed."""
        vars(self).pop("_encoder", None)

    def require_room(self, count: int, example: Maps) -> None:
        """Refuse to go on unless the disk has room for `count` entries like `example`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        needed = count * sum(values.nbytes for values in example.values())
        if needed > (free := shutil.disk_usage(self.folder).free):
            raise InputError(
                f"Features for {count} images need {needed / 2**20:,.0f} MiB in {self.folder}, "
                f"but only {free / 2**20:,.0f} MiB are free."
            )

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._weights, self._device, self.precision, self._blocks)

    def _path(self, digest: str) -> Path:
        return self.folder / f"{digest}.safetensors"


def _checksum(maps: Maps) -> str:
    return " ".join(f"{zlib.crc32(maps[name].numpy().data):08x}" for name in sorted(maps))
