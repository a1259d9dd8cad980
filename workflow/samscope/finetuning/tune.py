"""`samscope.tune`, which fine-tunes SAM on a user's images and says how much that helped."""

import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors

from samscope.core.errors import InputError
from samscope.core.hashing import stable_hash
from samscope.core.messages import counted, inform, warn
from samscope.core.photo_values import PhotoRules
from samscope.datasets.data_files import DataFiles, checked_reading, files_of
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import Dataset, list_user_data
from samscope.finetuning.cross_validation import TUNED
from samscope.finetuning.registry import FINETUNING_METHODS, NO_SAM, candidates
from samscope.finetuning.trainer import FINAL_EFFORT, Trainer, Tuned
from samscope.finetuning.training import MOST_IMAGES, MOST_OBJECTS
from samscope.models.finetuned import UNTUNED, save_finetuned_model
from samscope.render.labels import number, with_interval
from samscope.segmenting.migration import open_folder
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate
from samscope.workspace import Workspace, checked_tile, find_model

_SEED = 0
_ROW_NAMES = {UNTUNED: "Untuned SAM", NO_SAM: "A small model without SAM", TUNED: "Tuned"}


def tune(
    data: Dataset | DataFiles,
    out: str | Path,
    *,
    prompt: str,
    model: str | Path = "vit_b",
    method: str | None = None,
    reviewed: str | Path | Sequence[str | Path] = (),
    tile: str | int = "auto",
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Fine-tune SAM on labelled images, and save the model, as `samscope tune` does.

    Several fine-tuning methods are compared by cross-validation, and the best one is trained again
    on all the images. If none clearly helps, the file holds the untuned model. The file also holds
    the bands and the range with which the photos were read, and every command then uses those.

    Parameters
    ----------
    data : Dataset
        At least 5 labelled images, from `read_dataset`. Of more than 100, a random 100 are used.
    out : str or Path
        The file to write. Only an earlier result of `tune` is ever replaced.
    prompt : {"box", "none"}
        Whether the model learns each object from its box, or all that is labelled with no prompt.
    model : str or Path
        The untuned model to start from, named as for `load_model`.
    method : {"head", "decoder", "single"}, optional
        The method to keep, whatever it scores. The others aren't tried, which saves time.
    reviewed : str, Path or list, optional
        Folders that `segment` wrote. Their images whose masks are all checked are trained on too,
        but never scored.
    tile : {"auto", "off"} or int
        How a large image is cut up, as for `segment`. With no prompt, `auto` trains on tiles of
        1024 px.
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16"}
        The precision in which images are encoded. Training is always in fp32.

    Returns
    -------
    dict
        `method` names the method that was kept, and `summary` is the text that the command prints.
        `held_out` has the mean IoU of `untuned`, `tuned` and each method, and the `gain`. Each of
        those is a dict with a `value`, and a 95% interval from `ci_low` to `ci_high`. It also has
        the tuned masks' `cldice`. `threshold` and `min_area` are what the model cleans masks by.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> result = samscope.tune(data, "tuned.safetensors", prompt="none")
    >>> result["method"], result["held_out"]["gain"]["value"] > 0
    ('head', True)
    """
    files, out = files_of(data), Path(out).expanduser()
    if prompt not in ("box", "none"):
        raise InputError(f"prompt is {prompt!r}, but must be box or none.")
    if method not in (None, *candidates()):
        raise InputError(f"--method is {method!r}, but must be one of {', '.join(candidates())}.")
    tile = checked_tile(tile)
    _check_destination(out)
    # An audit's folder has this same workspace, so a model that is saved there shares its work.
    workspace, weights = Workspace(out.parent, device, precision), find_model(model)
    workspace.check()
    if weights.tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    read = _read_labelled(files, prompt)
    labelled, photo_rules = read.records, read.listing.photo_rules
    checked = _read_reviewed(reviewed, prompt, photo_rules)
    records, names = _group_copies([*labelled, *checked]), {record.image for record in labelled}
    groups = sorted({record.group for record in records if record.image in names})
    # An accepted mask is a model's own, so scoring on it would favour that model.
    training_only = sorted({record.group for record in records} - set(groups))
    if len(groups) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )
    if not any(record.objects for record in records):
        raise InputError("Every mask is empty, so there is nothing to learn.")

    with workspace.lock(out.name, f"Another run is still making {out}."):
        sam = workspace.load_sam(replace(weights, reads_blocks=prompt == "none")).sam
        cache = workspace.results("tuning")
        trainer = Trainer(records, prompt, sam, cache, _SEED, tile, training_only)
        trainer.encode()
        tuned = trainer.tune(groups, [] if method else [NO_SAM], method)
        scores = _mean_scores(tuned.held_out)
        figures = {name: asdict(each) for name, each in scores.items()}
        report = {"remedy": tuned.method, "held_out": figures}  # These keys are part of the format.
        settings: dict[str, Any] = asdict(tuned.postprocessing) | asdict(photo_rules)
        if prompt == "none":
            settings["image_side"] = int(np.median([max(record.shape) for record in records]))
            settings["trained_at"] = trainer.trained_at
            settings["reads_blocks"] = any(".blocks." in name for name in tuned.state)
        digests = [record.digest for record in records]
        save_finetuned_model(out, tuned.state, weights, prompt, report, digests, **settings)
    cleaning = {name: settings[name] for name in ("threshold", "min_area")}
    summary = _summary(tuned, scores, len(records), out, is_compared=method is None)
    return {"method": tuned.method, "held_out": figures, **cleaning, "summary": summary}


def _check_destination(out: Path) -> None:
    """Refuse to replace anything but an earlier tuned model."""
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


def _read_labelled(files: DataFiles, prompt: str) -> DatasetSummary:
    """Read the images to tune on. With no prompt, an empty mask is a negative example."""
    asked = checked_reading(files.reading).get("limit")
    limit = min(asked or MOST_IMAGES, MOST_IMAGES)
    reading = {**files.reading, "limit": limit, "keeps_empty": prompt == "none"}
    read = DatasetSummary(listing := list_user_data(files.images, files.masks, reading))
    print(read.summary(), end="\n\n", file=sys.stderr)
    if limit != asked and len(listing.entries) == limit:
        warn(f"Tuning uses up to {limit} images. If there are more, it picks {limit} at random.")
    return read


def _read_reviewed(
    given: str | Path | Sequence[str | Path], prompt: str, rules: PhotoRules
) -> list[ImageRecord]:
    """Read the checked images of folders that `segment` wrote."""
    records: list[ImageRecord] = []
    for name in [given] if isinstance(given, str | Path) else given:
        folder = open_folder(Path(name).expanduser())
        if not (checked := list(folder.checked_records(prompt, rules))):
            raise InputError(
                f"--reviewed: {name} has no image whose masks are all accepted or edited. "
                "`samscope review` checks them."
            )
        inform(f"{name} adds {counted(len(checked), 'checked image')}.")
        records += checked
    if len(records) > MOST_IMAGES:
        warn(f"Tuning uses up to {MOST_IMAGES} reviewed images, so it picks that many at random.")
    return sorted(records, key=lambda record: stable_hash(_SEED, record.image))[:MOST_IMAGES]


def _group_copies(records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """Give copies of a photo one group, so that none is both trained and tested on."""
    first_copy: dict[str, str] = {}
    return [
        replace(record, group=first_copy.setdefault(record.digest, record.image))
        for record in sorted(records, key=lambda record: record.image)
    ]


def _mean_scores(held_out: pd.DataFrame) -> dict[str, Estimate]:
    names = [name for name in (UNTUNED, NO_SAM, TUNED, *candidates()) if name in held_out]
    columns = {name: held_out[name] for name in names}
    columns |= {"gain": held_out[TUNED] - held_out[UNTUNED], "cldice": held_out[f"{TUNED}_cldice"]}
    bootstrap = Bootstrap(seed=_SEED, student=True)
    return {name: bootstrap.mean(values, held_out) for name, values in columns.items()}


def _summary(
    tuned: Tuned, ious: Mapping[str, Estimate], images: int, out: Path, is_compared: bool
) -> str:
    """Say in words how each method scored, and which one the file holds."""
    held_out, kept = tuned.held_out, FINETUNING_METHODS[tuned.method]
    heading = (
        f"Scores on {counted(len(held_out), 'object')} (at most {MOST_OBJECTS} of an image). "
        "Each was held out from training and from every choice. clDice scores the centre lines."
    )
    rows = [f"  {'':27}{'Mean IoU':38}{'clDice':8}Pieces (median)"]
    rows += [
        f"  {name:27}{with_interval(ious[key]):38}{held_out[f'{key}_cldice'].mean():<8.2f}"
        f"{held_out[f'{key}_pieces'].median():g}"
        for key, name in _ROW_NAMES.items()
        if key in ious
    ]
    rows.append(f"  {'Your masks':73}{held_out['true_pieces'].median():g}")
    rows.append(f"  {'Gain':27}{with_interval(ious['gain'], '+z.2f')}")
    tried = ", ".join(
        f"{FINETUNING_METHODS[name].description} ({number(ious[name].value)})"
        for name in candidates()
        if name in ious
    )
    if tuned.method == UNTUNED:
        verdict = f"Tuning doesn't clearly help here, so {out} keeps the untuned model."
    elif kept.train is None:
        why = "Training doesn't clearly beat that free choice, so " * is_compared
        verdict = f"{why}{out} is {kept.description}."
    else:
        threshold, min_area = tuned.postprocessing.threshold, tuned.postprocessing.min_area
        verdict = (
            f"{out} is {kept.description}. It was trained on all {images} images, and "
            f"{FINAL_EFFORT} times as long as the models above, so it may do a little better. It "
            f"takes pixels from a probability of {threshold}"
            + (f", and drops pieces of under {min_area} pixels." if min_area else ".")
        )
    if is_compared and tuned.method != UNTUNED and not ious["gain"].ci_low > 0:
        verdict += (
            " The table shows no clear gain, since each fold chose its own method on few images. "
            "The kept method was chosen by its own score, so that score is a little too high."
        )
    first, last = (textwrap.fill(text, 100) for text in (heading, f"It tried {tried}. {verdict}"))
    return "\n".join([first, *rows, "", last])
