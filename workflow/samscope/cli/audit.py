"""From the command's flags to a config, a run of the workflow, and four files."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from samscope.core.atomic import atomic, write_text
from samscope.core.errors import SET_ASIDE, DamagedFileError, InputError
from samscope.core.files import AUDIT_OUTPUTS, AUDIT_WORK, digest_file, fingerprint, set_aside
from samscope.core.formats import read_json
from samscope.core.locks import alone
from samscope.core.progress import SHOW_EVERY_BAR, warn
from samscope.core.seeds import stable_hash
from samscope.core.store import Store
from samscope.datasets.importing import Listing
from samscope.datasets.own_data import OWN_DATASET, list_own
from samscope.datasets.survey import Survey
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
    reading: Mapping[str, Any]
    device: str
    precision: str


def run_audit(request: Request) -> None:
    out, work = request.out, request.out.absolute() / AUDIT_WORK
    if out.resolve() in (request.images.resolve(), request.masks.resolve()) or out.is_file():
        raise InputError(f"--out: {out} must be a folder of its own.")
    listing = list_own(request.images, request.masks, request.reading)
    config = _config(request, listing)
    with alone(
        work / "audit.lock",
        f"Another audit is still working in {out}. Wait for it, or name another --out.",
    ):
        _show_what_is_read(listing, request, work)
        summary = _run_until_whole(config, work)
        for name in AUDIT_OUTPUTS:
            with atomic(out / name) as draft:
                shutil.copyfile(work / "results/audit" / name, draft)
    if not summary["objects"]:
        raise InputError(f"No object could be audited. {out / 'skipped.csv'} says why.")
    print(*(textwrap.fill(text, 100) for text in summary["answer"]), sep="\n\n")
    print(f"\nThe report is {out / 'report.html'}")


def _show_what_is_read(listing: Listing, request: Request, work: Path) -> None:
    """Once for the same files and flags, since it takes a pass over them."""

    def show() -> list[dict[str, Any]]:
        print(Survey(listing).summary(), end="\n\n", file=sys.stderr)
        return []

    Store(work / "shown").rows([listing.settings, fingerprint(request.images, request.masks)], show)


def _run_until_whole(config: dict[str, Any], work: Path) -> dict[str, Any]:
    """The workflow's answer. Whatever turns out to be damaged on the way is made again."""
    answer, problems = work / "results/audit/answer.json", set()
    while True:
        if (problem := _run_workflow(config, work)) is None:
            with suppress(DamagedFileError, KeyError):
                summary = read_json(answer)
                if all(
                    digest_file(answer.with_name(name)) == summary["files"][name]
                    for name in AUDIT_OUTPUTS
                ):
                    return summary
            set_aside(answer)
            problem = f"The results in {answer.parent} are damaged. {SET_ASIDE}"
        if not problem.endswith(SET_ASIDE) or problem in problems:
            raise InputError(problem)
        problems.add(problem)
        warn(f"{problem.removesuffix(SET_ASIDE)}Making it again.")


def _config(request: Request, listing: Listing) -> dict[str, Any]:
    """Whatever can be checked is checked here, so that a message can name the flag."""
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
        "datasets": {OWN_DATASET: dict(listing.settings)},
        "audit": {
            "title": request.images.resolve().name,
            "models": names,
            "prompts": request.prompts,
            "points": request.points,
            "texture_network": TEXTURE_NETWORK[0],
            "saliency_network": SALIENCY_NETWORK[0],
        },
    }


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


def _run_workflow(config: dict[str, Any], work: Path) -> str | None:
    """Gives the cause of a failure. Snakemake's own messages go to a log."""
    # Jobs take turns, so that one bar shows at a time.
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
        return known[1] if known else f"The audit failed. {log} has the details."
    return None
