"""Style each composite at every intensity, and record how each optimisation went."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from samscope.datasets.object_set import (
    OBJECT_KEY,
    ObjectSetWriter,
    Picture,
    read_variants,
    write_object_set,
)
from samscope.models.batching import Batcher
from samscope.models.hardware import resolve_device
from samscope.models.style_features import StyleFeatures
from samscope.models.weights import Weights
from samscope.progress import track
from samscope.stand_ins import departure
from samscope.storage import read_json, write_table
from samscope.styling.design import COMPOSITES, alphas, variant_name
from samscope.styling.transfer import Style

_MEASURES = ["composite", "intensity", "alpha", "iterations", "pixel_change", "balancing_alpha"]


def run(
    composites: Path,
    weights: Path,
    out: Path,
    transfers: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    device: str,
) -> None:
    model = Weights(**read_json(weights))
    network = StyleFeatures(model, resolve_device(device))
    labels = [
        model.stand_in and f"style features from {model.stand_in}",
        departure("evaluations", dataset["evaluations"], 320),
        departure("intensities", dataset["intensities"], 8),
    ]
    rows: list[list[Any]] = []
    batcher = Batcher(dataset["intensities"])
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(composites)
        for variants in track(read_variants(composites).values(), "style transfer"):
            style = Style(network, variants["texture"].pixels(), dataset["style_scale"])
            for composite in COMPOSITES:
                picture = variants[composite]
                rows += _style_composite(style, picture, dataset, batcher, labels, writer)
    write_table(transfers, pd.DataFrame(rows, columns=[*OBJECT_KEY, *_MEASURES]))


def _style_composite(
    style: Style,
    composite: Picture,
    settings: dict[str, Any],
    batcher: Batcher,
    labels: list[str],
    writer: ObjectSetWriter,
) -> Iterator[list[Any]]:
    [(name, mask)] = composite.masks()
    photo, levels = composite.pixels(), alphas(settings["intensities"])
    transfer = partial(style.transfer, photo, evaluations=settings["evaluations"])
    results = list(batcher.map(transfer, levels))
    images = torch.cat([(each.images * 255).round().byte() for each in results]).cpu().numpy()
    iterations = torch.cat([each.iterations for each in results]).tolist()
    balance = style.balancing_alpha(photo)
    for index, pixels in enumerate(images):
        variant = variant_name(composite.variant, index + 1)
        picture = replace(composite, image=name).derive(variant, *labels)
        writer.add(picture, pixels, [(name, mask)])
        change = np.abs(pixels.astype(int) - photo).mean()
        condition = [composite.variant, index + 1, levels[index]]
        yield [*picture.key(name).values(), *condition, iterations[index], change, balance]
