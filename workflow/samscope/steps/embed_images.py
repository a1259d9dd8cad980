"""Encode those images of a shard that the feature store doesn't hold yet."""

import os
from pathlib import Path

import torch

from samscope.datasets.object_set import Picture, read_object_set
from samscope.models.encoder import ENCODER_VERSION, load_encoder
from samscope.models.feature_store import FeatureStore
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.storage import read_json, write_json


def run(
    object_set: Path, weights: Path, out: Path, *, store: str, device: str, precision: str
) -> None:
    model = Weights(**read_json(weights))
    hardware = resolve_device(device)
    precision = resolve_precision(precision, hardware)
    folder = Path(store, FeatureStore.folder_name(model.sha256, precision, ENCODER_VERSION))
    features = FeatureStore(folder)

    pictures = read_object_set(object_set)
    missing = {picture.digest: picture for picture in pictures if picture.digest not in features}
    if missing:
        encoder = load_encoder(model, hardware, precision)
        encoded = encoder.encode_all(list(missing.values()), Picture.pixels)
        digests = track(missing, f"encode {pictures[0].dataset} with {model.name}")
        for position, (digest, maps) in enumerate(zip(digests, encoded, strict=True)):
            if position == 0:  # The first image shows how much room each takes.
                features.require_room(len(missing), maps)
            features.save(digest, maps)
    print(f"Encoded {len(missing)} of {len(pictures)} images.")
    record = {"device": hardware.type, "precision": precision, "torch": torch.__version__}
    write_json(out, record | {"store": os.path.relpath(folder, out.parent)})
