"""`samscope.tune`, which fine-tunes SAM on a user's images and says how much that helped."""

import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors

from samscope.core.errors import InputError
from samscope.datasets.data_files import DataFiles, files_of
from samscope.datasets.user_data import Dataset
from samscope.finetuning.cross_validation import has_clear_gain
from samscope.finetuning.labelling import LEARN
from samscope.finetuning.registry import FINETUNING_METHODS, candidates
from samscope.finetuning.summary import Summary
from samscope.finetuning.trainer import Trainer
from samscope.finetuning.training_set import TrainingSet, read_training_set
from samscope.finetuning.unet_trainer import UNET_METHODS, UNetTrainer
from samscope.models.finetuned import UNTUNED, save_finetuned_model
from samscope.models.registry import TEXTURE_NETWORK
from samscope.models.unet_decoder import UNET
from samscope.models.weights import Weights, find_weights
from samscope.workspace import Workspace, checked_tile, find_model, source_of


def tune(
    data: Dataset | DataFiles,
    out: str | Path,
    *,
    prompt: str,
    model: str | Path = "vit_b",
    method: str | None = None,
    learn: str = "auto",
    reviewed: str | Path | Sequence[str | Path] = (),
    tile: str | int = "auto",
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
) -> dict[str, Any]:
    """Fine-tune SAM on labelled images, and save the model, as `samscope tune` does.

    Several methods are compared by cross-validation, and the best one is trained again on all the
    images. With no prompt, the model is a U-Net that uses SAM's features only if they clearly help.
    The file also holds the bands and the range with which the photos were read.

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
    method : str, optional
        The only method to try, which saves time. With no prompt it is `unet`, which never loads
        SAM, or `head`. With boxes it is `single`, `decoder` or `head`.
    learn : {"auto", "classes", "objects", "merged"}
        Whether, with no prompt, the model learns a mask for each class, each separate object, or
        one mask of everything. `auto` learns objects if an image has two of one class.
    reviewed : str, Path or list, optional
        Folders that `segment` wrote. Their images whose masks are all checked are trained on too,
        but never scored. A photo that is also in `data` keeps the labels that it has there.
    tile : {"auto", "off"} or int
        How a large image is cut up, as for `segment`.
    seed : int
        The seed of the folds and of training.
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
        With no prompt, `held_out` adds the IoU of a `full_frame`, that of each of the `classes` and
        their mean, `miou`. For objects it adds `f1` and `count_error`. The method `unet` has no
        `untuned`, and its gain is over the full frame.

    Examples
    --------
    >>> import samscope
    >>> data = samscope.read_dataset("images", "masks")
    >>> result = samscope.tune(data, "tuned.safetensors", prompt="none")
    >>> result["held_out"]["gain"]["value"] > 0
    True
    """
    files, out = files_of(data), Path(out).expanduser()
    if prompt not in ("box", "none"):
        raise InputError(f"prompt is {prompt!r}, but must be box or none.")
    methods = {name: FINETUNING_METHODS[name].description for name in candidates()}
    if method not in (None, *(methods := UNET_METHODS if prompt == "none" else methods)):
        raise InputError(
            f"--method is {method!r}, but with --prompt {prompt} it must be one of "
            f"{', '.join(methods)}."
        )
    if learn not in LEARN:
        raise InputError(f"learn is {learn!r}, but must be one of {', '.join(LEARN)}.")
    if learn != "auto" and prompt != "none":
        raise InputError("--learn is for --prompt none. With boxes, each object has its own mask.")
    if not (isinstance(seed, int) and seed >= 0):
        raise InputError(f"--seed is {seed!r}, but must be a whole number, at least 0.")
    tile = checked_tile(tile)
    _earlier_report(out)
    # An audit's folder has this same workspace, so a model that is saved there shares its work.
    workspace, weights = Workspace(out.parent, device, precision), _base_model(model, method)
    workspace.check()
    folders = [reviewed] if isinstance(reviewed, str | Path) else reviewed
    found = read_training_set(files, [Path(each).expanduser() for each in folders], prompt, learn)

    with workspace.lock(out.name, f"Another run is still making {out}."):
        trainer = _trainer(found, workspace, None if method == UNET else weights, tile, seed)
        trainer.encode()
        choice = trainer.choose(found.groups, method)
        summary = Summary(choice, methods, found.labelling)
        report = {"remedy": choice.method, "held_out": summary.figures}  # The format's own keys.
        precision = "fp32" if method == UNET else workspace.precision
        report |= {"precision": "int8"} if precision == "int8" else {}
        helps = has_clear_gain(choice.held_out, choice.method)
        if not helps and (refusal := _refusal(out, prompt, report)):
            print(summary.table(precision), end="\n\n", file=sys.stderr)
            raise InputError(refusal)
        state = trainer.train(choice.method, found.groups)
        settings: dict[str, Any] = asdict(choice.postprocessing) | asdict(found.photo_rules)
        if isinstance(trainer, UNetTrainer):
            settings |= trainer.settings | {"reads_blocks": choice.method != UNET}
        digests = [record.digest for record in found.records]
        save_finetuned_model(out, state, weights, prompt, report, digests, **settings)
    verdict = summary.verdict(len(found.records), out, method is None, helps)
    return {
        "method": choice.method,
        "held_out": summary.figures,
        **{name: settings[name] for name in ("threshold", "min_area")},
        "summary": f"{summary.table(precision)}\n\n{verdict}",
    }


def _base_model(model: str | Path, method: str | None) -> Weights:
    """Find the untuned SAM. A U-Net only names it, for `review`, and so downloads none."""
    if method == UNET and not Path(model).expanduser().exists():
        return Weights(str(model), source_of(model), revision=None, path="", sha256="")
    if (weights := find_model(model)).tuned:
        raise InputError(f"--model: {model} is tuned already. Name its base, {weights.source}.")
    return weights


def _trainer(
    found: TrainingSet, workspace: Workspace, base: Weights | None, tile: str | int, seed: int
) -> Trainer | UNetTrainer:
    """Load the networks, and make the trainer for boxes or the one for no prompt."""
    records, labelling, cache = found.records, found.labelling, workspace.results("tuning")
    sam = workspace.load_sam(replace(base, reads_blocks=bool(labelling))).sam if base else None
    if labelling is None:
        assert sam
        return Trainer(records, sam, cache, seed, tile, found.training_only)
    resnet = find_weights(*TEXTURE_NETWORK)
    return UNetTrainer(
        records, labelling, resnet, sam, cache, seed, workspace.device, tile, found.training_only
    )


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
