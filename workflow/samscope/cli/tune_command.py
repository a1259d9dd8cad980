"""`samscope tune`."""

import sys
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors

from samscope.cli.choices import checked_device, find_model
from samscope.core.cache import Cache
from samscope.core.errors import InputError
from samscope.core.images import digest_pixels
from samscope.core.locks import exclusive_lock
from samscope.core.messages import counted, warn
from samscope.core.paths import WORK_FOLDER
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.summary import DatasetSummary
from samscope.datasets.user_data import list_user_data
from samscope.finetuning.cross_validation import REMEDIES, TUNED
from samscope.finetuning.trainer import DESCRIPTIONS, FINAL_EFFORT, Trainer
from samscope.finetuning.training import MOST_IMAGES, MOST_OBJECTS, NO_SAM
from samscope.methods.cached_sam import CachedSam
from samscope.models.devices import resolve_precision
from samscope.models.embedding_cache import EmbeddingCache
from samscope.models.finetuned import SINGLE, UNTUNED, save_finetuned_model
from samscope.models.predictor import load_decoder
from samscope.render.labels import number, with_interval
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate

_SEED = 0


def run_tuning(
    images: Path,
    masks: Path,
    out: Path,
    prompt: str,
    model: str,
    reading: Mapping[str, Any],
    device: str,
    precision: str,
) -> None:
    _check_destination(out)
    limit = min(reading["limit"] or MOST_IMAGES, MOST_IMAGES)
    listing = list_user_data(images, masks, {**reading, "limit": limit})
    hardware, weights = checked_device(device), find_model(model)
    if weights.tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    survey = DatasetSummary(listing)
    print(survey.summary(), end="\n\n", file=sys.stderr)
    if limit != reading["limit"] and len(listing.entries) == limit:
        warn(f"Tuning takes {limit} images at most, drawn at random.")
    records = _as_distinct(survey.records)
    groups = sorted({record.group for record in records})
    if len(groups) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )

    # An audit's folder holds its encodings here, so a model that is saved there shares them.
    work = out.absolute().parent / WORK_FOLDER
    with exclusive_lock(work / f"{out.name}.lock", f"Another run is still making {out}."):
        encoding = resolve_precision(precision, hardware)
        store = EmbeddingCache(work / "results/features/store", weights, hardware, encoding)
        store.encode_missing({each.digest: each.pixels for each in records}, "encode images")
        sam = CachedSam(load_decoder(weights, hardware), weights, [store])
        workshop = Trainer(records, prompt, sam, Cache(work / "tuning"), _SEED)
        remedy, state, held_out = workshop.tune(groups, beside=[NO_SAM])
        ious = _estimates(held_out)
        report = {"remedy": remedy, "held_out": {name: asdict(each) for name, each in ious.items()}}
        save_finetuned_model(out, state, weights, prompt, report, [each.digest for each in records])
    print(_summary(remedy, ious, len(records), out))


def _check_destination(out: Path) -> None:
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Name a file, as {out / 'tuned.safetensors'}.")
    if out.exists():
        try:
            with safetensors.safe_open(out, "np") as file:
                is_ours = "report" in (file.metadata() or {})
        except safetensors.SafetensorError:
            is_ours = False
        if not is_ours:
            raise InputError(f"--out: {out} exists, and `samscope tune` didn't write it.")


def _as_distinct(records: list[ImageRecord]) -> list[ImageRecord]:
    """Copies of one photo form a group, so that none is held out while another is trained on."""
    first: dict[str, str] = {}
    return [
        replace(each, digest=digest, group=first.setdefault(digest, each.image))
        for each in sorted(records, key=lambda record: record.image)
        for digest in [digest_pixels(each.pixels())]
    ]


def _estimates(held_out: pd.DataFrame) -> dict[str, Estimate]:
    columns = {name: held_out[name] for name in (UNTUNED, NO_SAM, TUNED, *REMEDIES)}
    columns["gain"] = held_out[TUNED] - held_out[UNTUNED]
    bootstrap = Bootstrap(seed=_SEED, student=True)
    return {name: bootstrap.mean(values, held_out) for name, values in columns.items()}


def _summary(remedy: str, ious: Mapping[str, Estimate], images: int, out: Path) -> str:
    names = {UNTUNED: "Untuned SAM", NO_SAM: "A small model without SAM", TUNED: "Tuned"}
    rows = [f"  {name:27}{with_interval(ious[key])}" for key, name in names.items()]
    rows.append(f"  {'Tuned less untuned':27}{with_interval(ious['gain'], '+z.2f')}")
    tried = ", ".join(f"{DESCRIPTIONS[name]} ({number(ious[name].value)})" for name in REMEDIES)
    if remedy == UNTUNED:
        verdict = f"Tuning doesn't clearly help here, so {out} keeps the untuned model."
    elif remedy == SINGLE:
        verdict = (
            f"Training doesn't clearly beat that free choice, so {out} is {DESCRIPTIONS[remedy]}."
        )
    else:
        verdict = (
            f"{out} is {DESCRIPTIONS[remedy]}. It was trained on all {images} images, and "
            f"{FINAL_EFFORT} times as long as the models above, so it may do a little better."
        )
    if remedy != UNTUNED and not ious["gain"].ci_low > 0:
        verdict += (
            " The row for tuning shows no clear gain, since each fold picked its own remedy on "
            "few images. So take this one's own figure, which picked it, as a little flattered."
        )
    heading = (
        f"Mean IoU on {counted(ious[TUNED].n, 'object')} (at most {MOST_OBJECTS} of an image), "
        "each held out from both training and the choice of remedy:"
    )
    first, last = (textwrap.fill(text, 100) for text in (heading, f"It tried {tried}. {verdict}"))
    return "\n".join([first, *rows, "", last])
