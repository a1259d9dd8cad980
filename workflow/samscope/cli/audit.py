"""From the command's flags to a config, a run of the workflow, and four files."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from samscope.audit.thresholds import DATASET
from samscope.core.atomic import atomic, write_text
from samscope.core.errors import InputError
from samscope.core.files import AUDIT_OUTPUTS, AUDIT_WORK
from samscope.core.formats import read_json
from samscope.core.progress import SHOW_EVERY_BAR
from samscope.core.seeds import stable_hash
from samscope.datasets.entries import Entry
from samscope.datasets.registry import READERS
from samscope.methods.registry import METHODS
from samscope.models.hardware import resolve_device
from samscope.models.registry import HUB_NAMES, SALIENCY_NETWORK, TEXTURE_NETWORK
from samscope.models.weights import find_weights
from samscope.pipeline.runner import snakemake_command


@dataclass(frozen=True)
class Request:
    images: Path
    masks: Path
    out: Path
    models: list[str]
    prompts: list[str]
    points: list[int]
    masks_are: str
    limit: int | None
    device: str
    precision: str


def run_audit(request: Request) -> None:
    config = _config(request)
    work = request.out.absolute() / AUDIT_WORK
    _run_workflow(config, work)
    for name in AUDIT_OUTPUTS:
        with atomic(request.out / name) as draft:
            shutil.copyfile(work / "results/audit" / name, draft)
    summary = read_json(work / "results/audit/answer.json")
    if not summary["objects"]:
        raise InputError(f"No object could be audited. {request.out / 'skipped.csv'} says why.")
    print(*(textwrap.fill(text, 100) for text in summary["answer"]), sep="\n\n")
    print(f"\nThe report is {request.out / 'report.html'}")


def _config(request: Request) -> dict[str, Any]:
    """Whatever can be checked is checked here, so that a message can name the flag."""
    dataset = _dataset(request)
    try:
        resolve_device(request.device)
    except InputError as error:
        raise InputError(f"--{error}") from error
    names = {_model_key(name): name for name in request.models}
    weights = {key: _model_source(name) for key, name in names.items()}
    needs_salience = any(METHODS[name].needs_salience for name in request.prompts)
    weights.update([TEXTURE_NETWORK, *[SALIENCY_NETWORK] * needs_salience])
    return {
        "results_dir": "results",
        "device": request.device,
        "precision": request.precision,
        "models": {key: {"weights": source} for key, source in weights.items()},
        "datasets": {DATASET: dataset},
        "audit": {
            "title": request.images.resolve().name,
            "models": names,
            "prompts": request.prompts,
            "points": request.points,
            "texture_network": TEXTURE_NETWORK[0],
            "saliency_network": SALIENCY_NETWORK[0],
        },
    }


def _dataset(request: Request) -> dict[str, Any]:
    images, masks, out = (path.resolve() for path in (request.images, request.masks, request.out))
    if not images.is_dir():
        raise InputError(f"IMAGES: {request.images} is not a folder.")
    if not masks.exists():
        raise InputError(f"MASKS: {request.masks} doesn't exist.")
    if out in (images, masks) or out.is_file():
        raise InputError(f"--out: {request.out} must be a folder of its own.")
    dataset: dict[str, Any] = {"path": str(images)}
    if masks.is_dir():
        dataset |= {"kind": "folder", "images": ".", "masks": str(masks)}
        dataset |= {"masks_are": request.masks_are}
    else:
        dataset |= {"kind": "coco", "splits": [{"annotations": str(masks), "images": "."}]}

    items = list(READERS[dataset["kind"]].read(images, dataset))
    if not any(isinstance(item, Entry) for item in items):
        examples = [item for item in items if not isinstance(item, Entry)][:1]
        why = "".join(f" For example, {item.image}: {item.reason}." for item in examples)
        raise InputError(f"No image in {request.images} has a mask in {request.masks}.{why}")
    return dataset | ({"limit": request.limit} if request.limit else {})


def _model_key(name: str) -> str:
    """A name that is safe in paths, and the same in every run."""
    if name in HUB_NAMES:
        return name
    stem = re.sub(r"[^A-Za-z0-9]+", "_", Path(name).stem)[:40]
    return f"model_{stem}_{stable_hash(name) % 16**4:04x}"


def _model_source(name: str) -> str:
    path = Path(name).expanduser()
    source = HUB_NAMES.get(name, str(path.absolute()) if path.exists() else name)
    if "/" not in source:
        raise InputError(f"--model: {name!r} is neither a file nor one of {', '.join(HUB_NAMES)}.")
    try:
        find_weights(name, source)
    except InputError as error:
        raise InputError(f"--model: {error}") from error
    return source


def _run_workflow(config: dict[str, Any], work: Path) -> None:
    """Jobs take turns, so that one bar shows at a time. Snakemake's own messages go to a log."""
    turns = ["--default-resources", "turn=1", "--resources", "turn=1"]
    command = snakemake_command(["audit", "--cores", "all", *turns, "--directory", str(work)])
    # Only now is it known that no live run is reading this file.
    write_text(work / "config.yaml", yaml.safe_dump(config, sort_keys=False))
    command += ["--configfile", str(work / "config.yaml")]
    log = work / "snakemake.log"
    with log.open("wb") as file:
        environment = os.environ | {SHOW_EVERY_BAR: "1"}
        process = subprocess.Popen(command, stdout=sys.stderr, stderr=file, env=environment)
        try:
            process.wait()
        except KeyboardInterrupt:
            process.wait()  # It has had the same signal, and is tidying up.
            raise
    if process.returncode:
        known = re.search(r"^samscope: (.*)", log.read_text(errors="replace"), re.MULTILINE)
        raise InputError(known[1] if known else f"The audit failed. {log} has the details.")
