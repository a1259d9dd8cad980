"""The workspace that `audit`, `tune`, `segment` and `evaluate` share: a lock and two caches.

Nothing here imports torch until a model is needed, so a command with no work to do ends at once.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from samscope.core.errors import InputError, setting
from samscope.core.messages import showing_every_bar
from samscope.core.paths import PACKAGE, WORK_FOLDER
from samscope.models.registry import HUB_NAMES

if TYPE_CHECKING:
    import torch

    from samscope.core.cache import Cache
    from samscope.inference.tiling import TiledSam
    from samscope.models.weights import Weights

_SMALLEST_TILE = 32
_CODE_SUFFIXES = (".py", ".jinja", ".js", ".css", ".csv")


class Workspace:
    """A device, a precision, and the hidden folder in `parent` that keeps costly work.

    Making a workspace writes nothing.
    """

    def __init__(self, parent: Path, device: str = "auto", precision: str = "auto") -> None:
        self.folder = parent.absolute() / WORK_FOLDER
        self._device, self._precision = device, precision

    @cached_property
    def device(self) -> "torch.device":
        """Return the device that `auto`, `cpu` or `cuda` means on this machine."""
        from samscope.models.devices import resolve_device

        try:
            return resolve_device(self._device)
        except InputError as error:
            raise InputError(f"--{error}") from error

    @cached_property
    def precision(self) -> str:
        """Return the precision in which images are encoded, with `auto` resolved."""
        from samscope.models.devices import resolve_precision

        return resolve_precision(self._precision, self.device)

    def check(self) -> None:
        """Raise an error if the device or the precision can't be had, before any work starts."""
        _ = self.precision

    @contextmanager
    def lock(self, name: str, refusal: str) -> Iterator[None]:
        """Hold a lock while a command works. A second holder gets the error `refusal`."""
        from samscope.core.locks import exclusive_lock  # `evaluate` needs none, and runs anywhere.

        with exclusive_lock(self.folder / f"{name}.lock", refusal), showing_every_bar():
            yield

    def results(self, kind: str) -> "Cache":
        """Return the cache of one kind of result, such as scores or masks."""
        from samscope.core.cache import Cache

        return Cache(self.folder / kind)

    def load_sam(
        self, weights: "Weights", tile: str | int = "auto", keep_embeddings: bool = True
    ) -> "TiledSam":
        """Load the model through which every command predicts its masks."""
        from samscope.inference.cached_sam import CachedSam
        from samscope.inference.tiling import TiledSam, Tiling
        from samscope.models.embedding_cache import EmbeddingCache
        from samscope.models.predictor import blocks_of, load_decoder

        where = self.folder / "embeddings", weights, self.device, self.precision, blocks_of(weights)
        caches = [EmbeddingCache(*where)] if keep_embeddings else []
        decoder = load_decoder(weights, self.device)
        sam = CachedSam(decoder, weights, caches, self.precision)
        learned_from_tiles = (weights.image_side or 0) > (weights.trained_at or 0)
        return TiledSam(sam, Tiling(tile, weights.trained_at, learned_from_tiles))


def checked_tile(tile: object) -> str | int:
    """Check a user's `tile`, which is `auto`, `off` or a length in pixels."""
    if tile in ("auto", "off"):
        return str(tile)
    if not (str(tile).isdecimal() and int(str(tile)) >= _SMALLEST_TILE):
        raise InputError(
            f"{setting('tile')} is {tile!r}, but must be auto, off, or a number of pixels from "
            f"{_SMALLEST_TILE} up."
        )
    return int(str(tile))


def source_of(name: str | Path) -> str:
    """Return the hub name or the absolute path that a user's name for a model means."""
    name, path = str(name), Path(name).expanduser()
    source = HUB_NAMES.get(name, str(path.absolute()) if path.exists() else name)
    if "/" not in source and not path.exists():
        raise InputError(f"--model: {name!r} is neither a file nor one of {', '.join(HUB_NAMES)}.")
    return source


def find_model(name: str | Path) -> "Weights":
    """Find the weights that a short name, a hub name or a path means, downloading if need be."""
    from samscope.models.weights import find_weights

    source = source_of(name)
    try:
        return find_weights(str(name), source)
    except InputError as error:
        raise InputError(f"--model: {error}") from error


@cache
def package_hash() -> str:
    """Hash samscope's own files, templates included, so that no report outlives an upgrade."""
    files = sorted(path for path in PACKAGE.rglob("*") if path.suffix in _CODE_SUFFIXES)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
