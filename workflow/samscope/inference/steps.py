"""The step that encodes images."""

import os
from pathlib import Path

import torch

from samscope.core.errors import InputError
from samscope.core.file_io import write_json
from samscope.core.photo_values import missing_setting
from samscope.datasets.object_set import read_object_set
from samscope.models.devices import resolve_device
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.predictor import blocks_of, require_known_family
from samscope.models.weights import Weights


def embed_images(
    object_set: Path, weights: Path, out: Path, *, cache_dir: str, device: str, precision: str
) -> None:
    """Encode those images of a shard that the embedding cache doesn't hold yet."""
    model, hardware = Weights.from_record(weights), resolve_device(device)
    require_known_family(model)
    cache = EmbeddingCache(Path(cache_dir), model, hardware, precision, blocks_of(model))
    records = read_object_set(object_set)
    for image in records:  # Every model shares a data set's pixels, so none can read its own.
        if needed := missing_setting(model.photo_rules, image.bands, image.value_range):
            raise InputError(
                f"{model.name} was tuned on photos that were read with `{needed}`. Give "
                f"datasets.{image.dataset} that setting, or score it with `samscope audit`."
            )
    label = f"encode {object_set.parent.name} with {model.name}"
    images = {each.digest: each.pixels for each in records if model.uses_sam}
    count = cache.encode_missing(images, label)
    print(f"Encoded {count} of {len(records)} images.")
    record = {"device": hardware.type, "precision": precision, "torch": torch.__version__}
    store = (
        cache.folder if cache.folder.is_absolute() else os.path.relpath(cache.folder, out.parent)
    )
    write_json(out, record | {"store": str(store)})
