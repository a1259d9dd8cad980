"""`samscope.tune`, which fine-tunes SAM on a user's images and says how much that helped."""

import json
import sys
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors

from samscope.core.errors import InputError
from samscope.core.messages import counted
from samscope.core.stand_ins import int8_remark
from samscope.datasets.data_files import DataFiles, files_of
from samscope.datasets.user_data import Dataset
from samscope.finetuning.cross_validation import TUNED, has_clear_gain
from samscope.finetuning.registry import FINETUNING_METHODS, NO_SAM, candidates
from samscope.finetuning.trainer import FINAL_EFFORT, Choice, Trainer
from samscope.finetuning.training import MOST_OBJECTS
from samscope.finetuning.training_set import read_training_set
from samscope.models.finetuned import UNTUNED, save_finetuned_model
from samscope.render.labels import number, with_interval
from samscope.stats.estimates import Bootstrap, Estimate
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
    merge: bool = False,
    reviewed: str | Path | Sequence[str | Path] = (),
    tile: str | int = "auto",
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Fine-tune SAM on labelled images, and save the model, as `samscope tune` does.

    Several fine-tuning methods are compared by cross-validation, and the best one is trained again
    on all the images. The file also holds the bands and the range with which the photos were read.

    If tuning doesn't clearly help, it raises a `ValueError` and writes nothing. Only with boxes,
    and with no earlier tuned model to lose, does the file then hold `method` or the untuned model.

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
        The only method to try, which saves time. `single` needs boxes.
    merge : bool
        Whether, with no prompt, an image's classes and objects are learned as one mask. Otherwise,
        labels that keep several apart raise a `ValueError`.
    reviewed : str, Path or list, optional
        Folders that `segment` wrote. Their images whose masks are all checked are trained on too,
        but never scored. A photo that is also in `data` keeps the labels that it has there.
    tile : {"auto", "off"} or int
        How a large image is cut up, as for `segment`. With no prompt, `auto` trains on tiles of
        1024 px.
    device : {"auto", "cpu", "cuda"}
        Where the networks run.
    precision : {"auto", "fp32", "bf16", "int8"}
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
    if method not in (None, *candidates(prompt)):
        raise InputError(
            f"--method is {method!r}, but with --prompt {prompt} it must be one of "
            f"{', '.join(candidates(prompt))}."
        )
    if merge and prompt != "none":
        raise InputError("--merge is for --prompt none. With boxes, each object has its own mask.")
    tile = checked_tile(tile)
    _earlier_report(out)
    # An audit's folder has this same workspace, so a model that is saved there shares its work.
    workspace, weights = Workspace(out.parent, device, precision), find_model(model)
    workspace.check()
    if weights.tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    folders = [reviewed] if isinstance(reviewed, str | Path) else reviewed
    records, groups, training_only, photo_rules = read_training_set(
        files, [Path(each).expanduser() for each in folders], prompt, merge
    )

    with workspace.lock(out.name, f"Another run is still making {out}."):
        sam = workspace.load_sam(replace(weights, reads_blocks=prompt == "none")).sam
        cache = workspace.results("tuning")
        trainer = Trainer(records, prompt, sam, cache, _SEED, tile, training_only)
        trainer.encode()
        choice = trainer.choose(groups, [] if method else [NO_SAM], method)
        scores = _mean_scores(choice.held_out)
        figures = {name: asdict(each) for name, each in scores.items()}
        report = {"remedy": choice.method, "held_out": figures}  # The format has these keys.
        report |= {"precision": "int8"} if workspace.precision == "int8" else {}
        table = _table(choice.held_out, scores, workspace.precision)
        helps = has_clear_gain(choice.held_out, choice.method, prompt)
        if not helps and (refusal := _refusal(out, prompt, report)):
            print(table, end="\n\n", file=sys.stderr)
            raise InputError(refusal)
        state = trainer.train(choice.method, groups, FINAL_EFFORT)
        settings: dict[str, Any] = asdict(choice.postprocessing) | asdict(photo_rules)
        if prompt == "none":
            settings["image_side"] = int(np.median([max(record.shape) for record in records]))
            settings["trained_at"] = trainer.trained_at
            settings["reads_blocks"] = any(".blocks." in name for name in state)
        digests = [record.digest for record in records]
        save_finetuned_model(out, state, weights, prompt, report, digests, **settings)
    cleaning = {name: settings[name] for name in ("threshold", "min_area")}
    verdict = _verdict(choice, scores, len(records), out, method is None, helps)
    summary = f"{table}\n\n{textwrap.fill(verdict, 100)}"
    return {"method": choice.method, "held_out": figures, **cleaning, "summary": summary}


def _earlier_report(out: Path) -> str:
    """Return the report of the tuned model at `out`, or "". Refuse anything else that is there."""
    if out.is_dir():
        raise InputError(f"--out: {out} is a folder. Name a file, as {out / 'tuned.safetensors'}.")
    if not out.exists():
        return ""
    with suppress(safetensors.SafetensorError), safetensors.safe_open(out, "np") as file:
        if report := (file.metadata() or {}).get("report"):
            return str(report)
    raise InputError(f"--out: {out} exists, and `samscope tune` didn't write it.")


def _refusal(out: Path, prompt: str, report: Mapping[str, Any]) -> str:
    """Say why a model with no clear gain can't be saved, or return "" if saving it is harmless."""
    earlier = _earlier_report(out)
    if prompt == "none":
        outcome = f"{out} is left as it was" if earlier else "no model was saved"
        return (
            f"Tuning doesn't clearly beat a guess from the whole frame, so {outcome}. Check the "
            "labels with `samscope inspect`, label more images, or tune with --prompt box."
        )
    # The same report means that this very run wrote the file before.
    if earlier in ("", json.dumps(report)) or json.loads(earlier).get("remedy") == UNTUNED:
        return ""
    return (
        f"Tuning doesn't clearly beat untuned SAM, so {out} is left as it was. Use that model or "
        "untuned SAM, label more images, or name another --out."
    )


def _mean_scores(held_out: pd.DataFrame) -> dict[str, Estimate]:
    names = [name for name in (UNTUNED, NO_SAM, TUNED, *candidates()) if name in held_out]
    columns = {name: held_out[name] for name in names}
    columns |= {"gain": held_out[TUNED] - held_out[UNTUNED], "cldice": held_out[f"{TUNED}_cldice"]}
    bootstrap = Bootstrap(seed=_SEED, student=True)
    return {name: bootstrap.mean(values, held_out) for name, values in columns.items()}


def _table(held_out: pd.DataFrame, ious: Mapping[str, Estimate], precision: str) -> str:
    """Lay out the held-out scores, and name the methods that were tried."""
    heading = (
        f"Scores on {counted(len(held_out), 'object')} (at most {MOST_OBJECTS} of an image)"
        f"{int8_remark(precision)}. "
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
    first, last = (textwrap.fill(text, 100) for text in (heading, f"It tried {tried}."))
    return "\n".join([first, *rows, "", last])


def _verdict(
    choice: Choice,
    ious: Mapping[str, Estimate],
    images: int,
    out: Path,
    is_compared: bool,
    helps: bool,
) -> str:
    """Say which model the file holds, and for which images its score holds."""
    kept, cleaning = FINETUNING_METHODS[choice.method], choice.postprocessing
    if choice.method == UNTUNED:
        verdict = f"Tuning doesn't clearly help here, so {out} keeps the untuned model."
    elif kept.train is None:
        why = "Training doesn't clearly beat that free choice, so " * is_compared
        verdict = f"{why}{out} is {kept.description}."
    else:
        verdict = (
            f"{out} is {kept.description}, trained again on all {images} images. It takes pixels "
            f"from a probability of {cleaning.threshold}"
            + f", and drops pieces of under {cleaning.min_area} pixels" * bool(cleaning.min_area)
            + "."
        )
    if not (is_compared or helps):
        verdict += " It doesn't clearly beat untuned SAM, and is kept only because you named it."
    elif is_compared and choice.method != UNTUNED and not ious["gain"].ci_low > 0:
        verdict += (
            " The table shows no clear gain, since each fold chose its own method on few images. "
            "The kept method was chosen by its own score, so that score is a little too high."
        )
    score = ious[UNTUNED if choice.method == UNTUNED else TUNED]
    return (
        f"{verdict} The mean IoU of {with_interval(score)} holds only for images like your "
        "labelled ones. Images from another place, camera or scale may score far lower."
    )
