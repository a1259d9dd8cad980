"""`samscope.tune`, which fine-tunes SAM on a user's images and says how much that helped."""

import sys
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors

from samscope.core.errors import InputError
from samscope.core.messages import counted, warn
from samscope.datasets.data_files import DataFiles, checked_reading, files_of
from samscope.datasets.object_set import ImageRecord
from samscope.datasets.reading import DatasetSummary
from samscope.datasets.user_data import Dataset, list_user_data
from samscope.finetuning.cross_validation import TUNED
from samscope.finetuning.registry import FINETUNING_METHODS, NO_SAM, UNTUNED, candidates
from samscope.finetuning.trainer import FINAL_EFFORT, Trainer
from samscope.finetuning.training import MOST_IMAGES, MOST_OBJECTS
from samscope.models.finetuned import save_finetuned_model
from samscope.render.labels import number, with_interval
from samscope.stats.estimates import MIN_N, Bootstrap, Estimate
from samscope.workspace import Workspace, find_model

_SEED = 0


def tune(
    data: Dataset | DataFiles,
    out: str | Path,
    *,
    prompt: str,
    model: str | Path = "vit_b",
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Fine-tune SAM on labelled images, and save the model, as `samscope tune` does.

    Several fine-tuning methods are compared by cross-validation, and the best one is trained again
    on all the images. If none clearly helps, the file holds the untuned model.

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
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16"}
        The precision in which images are encoded. Training is always in fp32.

    Returns
    -------
    dict
        `method` names the method that was kept, and `summary` is the text that the command prints.
        `held_out` has the mean IoU of `untuned`, `tuned` and each method, and the `gain`. Each of
        those is a dict with a `value`, and a 95% interval from `ci_low` to `ci_high`.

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
    _check_destination(out)
    # An audit's folder has this same workspace, so a model that is saved there shares its work.
    workspace, weights = Workspace(out.parent, device, precision), find_model(model)
    workspace.check()
    if weights.tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    records = _read_records(files)
    if len(groups := sorted({record.group for record in records})) < MIN_N:
        found = counted(len(groups), "different image")
        raise InputError(
            f"Tuning needs {MIN_N} labelled images to tell if it helps, but has {found}."
        )

    with workspace.lock(out.name, f"Another run is still making {out}."):
        workspace.encode(weights, records)
        sam, cache = workspace.load_sam(weights), workspace.results("tuning")
        method, state, held_out = Trainer(records, prompt, sam, cache, _SEED).tune(groups, [NO_SAM])
        ious = _mean_ious(held_out)
        figures = {name: asdict(each) for name, each in ious.items()}
        report = {"remedy": method, "held_out": figures}  # These keys are part of the format.
        save_finetuned_model(out, state, weights, prompt, report, [x.digest for x in records])
    summary = _summary(method, ious, len(records), out)
    return {"method": method, "held_out": figures, "summary": summary}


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


def _read_records(files: DataFiles) -> list[ImageRecord]:
    """Read the images to tune on, grouping copies so that none is both trained and tested on."""
    asked = checked_reading(files.reading).get("limit")
    limit = min(asked or MOST_IMAGES, MOST_IMAGES)
    listing = list_user_data(files.images, files.masks, {**files.reading, "limit": limit})
    read = DatasetSummary(listing)
    print(read.summary(), end="\n\n", file=sys.stderr)
    if limit != asked and len(listing.entries) == limit:
        warn(f"Tuning uses up to {limit} images. If there are more, it picks {limit} at random.")
    first_copy: dict[str, str] = {}
    return [
        replace(record, group=first_copy.setdefault(record.digest, record.image))
        for record in sorted(read.records, key=lambda record: record.image)
    ]


def _mean_ious(held_out: pd.DataFrame) -> dict[str, Estimate]:
    columns = {name: held_out[name] for name in (UNTUNED, NO_SAM, TUNED, *candidates())}
    columns["gain"] = held_out[TUNED] - held_out[UNTUNED]
    bootstrap = Bootstrap(seed=_SEED, student=True)
    return {name: bootstrap.mean(values, held_out) for name, values in columns.items()}


def _summary(method: str, ious: Mapping[str, Estimate], images: int, out: Path) -> str:
    """Say in words how each method scored, and which one the file holds."""
    names = {UNTUNED: "Untuned SAM", NO_SAM: "A small model without SAM", TUNED: "Tuned"}
    rows = [f"  {name:27}{with_interval(ious[key])}" for key, name in names.items()]
    rows.append(f"  {'Gain':27}{with_interval(ious['gain'], '+z.2f')}")
    tried = ", ".join(
        f"{FINETUNING_METHODS[name].description} ({number(ious[name].value)})"
        for name in candidates()
    )
    kept = FINETUNING_METHODS[method]
    if method == UNTUNED:
        verdict = f"Tuning doesn't clearly help here, so {out} keeps the untuned model."
    elif kept.train is None:
        verdict = f"Training doesn't clearly beat that free choice, so {out} is {kept.description}."
    else:
        verdict = (
            f"{out} is {kept.description}. It was trained on all {images} images, and "
            f"{FINAL_EFFORT} times as long as the models above, so it may do a little better."
        )
    if method != UNTUNED and not ious["gain"].ci_low > 0:
        verdict += (
            " The table shows no clear gain, since each fold chose its own method on few images. "
            "The kept method was chosen by its own score, so that score is a little too high."
        )
    heading = (
        f"Mean IoU on {counted(ious[TUNED].n, 'object')} (at most {MOST_OBJECTS} of an image), "
        "each held out from both training and the choice of method:"
    )
    first, last = (textwrap.fill(text, 100) for text in (heading, f"It tried {tried}. {verdict}"))
    return "\n".join([first, *rows, "", last])
