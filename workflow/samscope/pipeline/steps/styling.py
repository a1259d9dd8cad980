"""Styling each composite at every intensity, with a record of how each optimisation went."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from samscope.core.parquet import write_table
from samscope.core.progress import track
from samscope.core.stand_ins import departure
from samscope.core.store import Arrays, Store
from samscope.datasets.object_set import OBJECT_KEY, Picture, read_variants
from samscope.datasets.writing import write_object_set
from samscope.models.batching import Batcher
from samscope.models.hardware import resolve_device, resolve_precision
from samscope.models.style_features import StyleFeatures
from samscope.models.weights import Weights
from samscope.synthesis.conditions import COMPOSITES, alphas, variant_name
from samscope.synthesis.transfer import STYLE_VERSION, Style

_MEASURES = ["composite", "intensity", "alpha", "iterations", "pixel_change", "balancing_alpha"]


def transfer_style(
    composites: Path,
    weights: Path,
    out: Path,
    transfers: Path,
    *,
    shard: dict[str, Any],
    dataset: dict[str, Any],
    store: str,
    device: str,
    precision: str,
) -> None:
    model, hardware = Weights.from_record(weights), resolve_device(device)
    precision = resolve_precision(precision, hardware)
    network = StyleFeatures(model, hardware, precision)
    labels = [
        network.stand_in,
        departure("evaluations", dataset["evaluations"], 320),
        departure("intensities", dataset["intensities"], 8),
    ]
    styled, objects = Store(Path(store)), read_variants(composites).values()
    levels = alphas(dataset["intensities"], dataset.get("extra_alpha"))
    batcher = Batcher(len(levels))

    def style(composite: Picture, texture: Picture) -> Arrays:
        target, photo = Style(network, texture.pixels(), dataset["style_scale"]), composite.pixels()
        results = list(
            batcher.map(partial(target.transfer, photo, evaluations=dataset["evaluations"]), levels)
        )
        images = torch.cat([(each.images * 255).round().byte() for each in results]).cpu().numpy()
        return {
            "images": images,
            "iterations": torch.cat([each.iterations for each in results]).cpu().numpy(),
            "pixel_change": np.abs(images.astype(int) - photo).mean(axis=(1, 2, 3)),
            "balancing_alpha": np.full(len(levels), target.balancing_alpha(photo)),
        }

    rows = []
    with write_object_set(out, shard["dataset"]) as writer:
        writer.carry_skipped(composites)
        for variants in track(objects, "style transfer"):
            for composite in (variants[name] for name in COMPOSITES):
                key = [
                    STYLE_VERSION,
                    composite.digest,
                    variants["texture"].digest,
                    model.sha256,
                    dataset,
                    *([precision] if precision == "bf16" else []),
                ]
                made = styled.arrays(key, partial(style, composite, variants["texture"]))
                [(name, mask)] = composite.masks()
                for index, alpha in enumerate(levels):
                    variant = variant_name(composite.variant, index + 1)
                    picture = replace(composite, image=name).derive(variant, *labels)
                    writer.add(picture, made["images"][index], [(name, mask)])
                    outcome = [made[column][index] for column in _MEASURES[3:]]
                    rows.append(
                        [*picture.key(name).values(), composite.variant, index + 1, alpha, *outcome]
                    )
    write_table(transfers, pd.DataFrame(rows, columns=[*OBJECT_KEY, *_MEASURES]))
    print(f"Styled {styled.made} of {len(objects) * len(COMPOSITES)} composites.")
