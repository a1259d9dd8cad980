"""Fetching a model, encoding images, and scoring prompts on the stored features."""

import os
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from samscope.audit.columns import ROW_COLUMNS, audit_picture
from samscope.core.errors import InputError
from samscope.core.formats import read_json, write_json, write_table
from samscope.core.progress import on_terminal, track
from samscope.core.store import Store
from samscope.datasets.object_set import Picture, read_object_set
from samscope.methods.box import box_and_points
from samscope.methods.evaluation import evaluate
from samscope.methods.options import Counts, Options
from samscope.methods.registry import METHODS, Method
from samscope.methods.scores import Row
from samscope.methods.stored_sam import StoredSam
from samscope.models.feature_store import FeatureStore
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.salience_network import Salience
from samscope.models.weights import Weights, find_weights


def fetch_weights(out: Path, *, model: str, entry: dict[str, Any]) -> None:
    try:
        with on_terminal():
            found = find_weights(model, entry.pop("weights"), **entry)
    except InputError as error:
        raise InputError(f"models.{model}.weights: {error}") from error
    write_json(out, asdict(found))


def embed_images(
    object_set: Path, weights: Path, out: Path, *, store: str, device: str, precision: str
) -> None:
    model, hardware = Weights.from_record(weights), resolve_device(device)
    precision = resolve_precision(precision, hardware)
    features = FeatureStore(Path(store), model, hardware, precision)
    pictures = read_object_set(object_set)
    label = f"encode {object_set.parent.name} with {model.name}"
    count = features.encode_missing({each.digest: each.pixels for each in pictures}, label)
    print(f"Encoded {count} of {len(pictures)} images.")
    record = {"device": hardware.type, "precision": precision, "torch": torch.__version__}
    write_json(out, record | {"store": os.path.relpath(features.folder, out.parent)})


def score_boxes(
    object_set: Path,
    weights: Path,
    embedded: Path,
    out: Path,
    *,
    points: list[int],
    seed: int,
    device: str,
) -> None:
    model = StoredSam.load(weights, [embedded], device)
    method = Method("box+{}/{}".format(*points) if any(points) else "box", box_and_points)
    pictures = track(read_object_set(object_set), f"decode with {model.name}")
    write_table(
        out, evaluate(pictures, method, model, Options(Counts(*points), seed), keep="oracle")
    )


def audit_prompt(
    object_set: Path,
    embedded: Path,
    weights: Path,
    salience: list[Path],
    out: Path,
    *,
    prompt: str,
    points: list[int],
    store: str,
    seed: int,
    code: str,
    device: str,
) -> None:
    model, method = StoredSam.load(weights, [embedded], device), METHODS[prompt]
    network = Weights.from_record(salience[0]) if salience else None
    options = Options(
        Counts(*points), seed, salience=network and Salience(network, model.decoder.device)
    )
    # Each image's rows are stored as soon as they are known, under all that they depend on.
    recipe = [
        code,
        prompt,
        method.places_points and points,
        seed,
        read_json(embedded),
        str([model.weights, network]),
    ]
    scored, pictures = Store(Path(store)), read_object_set(object_set)

    def rows(picture: Picture) -> list[Row]:
        return scored.rows(
            [recipe, picture.content], partial(audit_picture, picture, method, model, options)
        )

    missing = [each for each in pictures if not scored.holds_rows([recipe, each.content])]
    for picture in track(missing, f"{prompt} prompts for {model.name}") if missing else ():
        rows(picture)
    write_table(out, pd.DataFrame(chain.from_iterable(map(rows, pictures)), columns=ROW_COLUMNS))
    print(f"Scored {scored.made} of {len(pictures)} images.")
