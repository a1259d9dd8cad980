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
from samscope.core.errors import InputError
from samscope.core.files import AUDIT_WORK
from samscope.core.images import digest_pixels
from samscope.core.locks import alone
from samscope.core.progress import warn
from samscope.core.store import Store
from samscope.core.words import counted
from samscope.datasets.object_set import Picture
from samscope.datasets.own_data import list_own
from samscope.datasets.survey import Survey
from samscope.methods.stored_sam import StoredSam
from samscope.models.adapted import SINGLE, UNTUNED
from samscope.models.feature_store import FeatureStore
from samscope.models.hardware import resolve_precision
from samscope.models.loading import load_decoder
from samscope.models.tuned_files import save_remedy
from samscope.render.numbers import number, with_interval
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate
from samscope.tuning.examples import MOST_IMAGES, MOST_OBJECTS
from samscope.tuning.remedies import NO_SAM
from samscope.tuning.validation import REMEDIES, TUNED
from samscope.tuning.workshop import DESCRIPTIONS, FINAL_EFFORT, Workshop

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
    listing = list_own(images, masks, {**reading, "limit": limit})
    hardware, weights = checked_device(device), find_model(model)
    if weights.tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    survey = Survey(listing)
    print(survey.summary(), end="\n\n", file=sys.stderr)
    if limit != reading["limit"] and len(listing.entries) == limit:
        warn(f"Tuning takes {limit} images at most, drawn at random.")
    pictures = _as_distinct(survey.pictures)
    groups = sorted({picture.group for picture in pictures})
    if len(groups) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )

    # An audit's folder holds its encodings here, so a model that is saved there shares them.
    work = out.absolute().parent / AUDIT_WORK
    with alone(work / f"{out.name}.lock", f"Another run is still making {out}."):
        encoding = resolve_precision(precision, hardware)
        store = FeatureStore(work / "results/features/store", weights, hardware, encoding)
        store.encode_missing({each.digest: each.pixels for each in pictures}, "encode images")
        sam = StoredSam(load_decoder(weights, hardware), weights, [store])
        workshop = Workshop(pictures, prompt, sam, Store(work / "tuning"), _SEED)
        remedy, state, held_out = workshop.tune(groups, beside=[NO_SAM])
        ious = _estimates(held_out)
        report = {"remedy": remedy, "held_out": {name: asdict(each) for name, each in ious.items()}}
        save_remedy(out, state, weights, prompt, report, [each.digest for each in pictures])
    print(_summary(remedy, ious, len(pictures), out))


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


def _as_distinct(pictures: list[Picture]) -> list[Picture]:
    """Copies of one photo form a group, so that none is held out while another is trained on."""
    first: dict[str, str] = {}
    return [
        replace(each, digest=digest, group=first.setdefault(digest, each.image))
        for each in sorted(pictures, key=lambda picture: picture.image)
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
