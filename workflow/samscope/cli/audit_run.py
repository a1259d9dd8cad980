"""From an audit's flags to a config, and a run of the workflow."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from samscope.cli.choices import checked_device, find_model, model_source
from samscope.cli.request import Request
from samscope.core.atomic import set_aside, write_text
from samscope.core.cache import Cache
from samscope.core.errors import SET_ASIDE, InputError
from samscope.core.json_files import write_json
from samscope.core.messages import SHOW_EVERY_BAR, warn
from samscope.core.seeds import stable_hash
from samscope.datasets.importing import Listing
from samscope.datasets.summary import DatasetSummary
from samscope.datasets.user_data import USER_DATASET, list_user_data
from samscope.methods.registry import METHODS
from samscope.models.registry import HUB_NAMES, SALIENCY_NETWORK, TEXTURE_NETWORK
from samscope.pipeline.runner import snakemake_command


class AuditRun:
    """Making one checks the request, and writes nothing."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._listing = list_user_data(request.images, request.masks, request.reading)
        self._config = _config(request, self._listing)

    def finish(self) -> dict[str, Any]:
        """The workflow's answer. Whatever turns out to be damaged on the way is made again."""
        request, problems = self._request, set()
        state = request.state  # From before the run, so that a change during it is noticed later.
        # Shown once for the same files and flags, since it takes a pass over them.
        Cache(request.work / "shown").rows([request.data_state], self._show_what_is_read)
        while True:
            if (problem := _run_workflow(self._config, request.work)) is None:
                if answer := request.answer("written.json"):
                    write_json(request.results / "finished.json", answer | {"state": state})
                    return answer
                set_aside(request.results / "written.json")
                problem = f"The results in {request.results} are damaged. {SET_ASIDE}"
            if not problem.endswith(SET_ASIDE) or problem in problems:
                raise InputError(problem)
            problems.add(problem)
            warn(f"{problem.removesuffix(SET_ASIDE)}Making it again.")

    def _show_what_is_read(self) -> list[dict[str, Any]]:
        print(DatasetSummary(self._listing).summary(), end="\n\n", file=sys.stderr)
        return []


def _config(request: Request, listing: Listing) -> dict[str, Any]:
    """Whatever can be checked is checked here, so that a message can name the flag."""
    if request.device == "cuda":
        checked_device(request.device)
    names = {_model_key(name): name for name in request.models}
    found = {name: find_model(name) for name in request.models}
    weights = {key: model_source(name) for key, name in names.items()}
    needs_saliency = any(METHODS[name].needs_saliency for name in request.prompts)
    weights.update([TEXTURE_NETWORK, *[SALIENCY_NETWORK] * needs_saliency])
    return {
        "results_dir": "results",
        "device": request.device,
        "precision": request.precision,
        "models": {key: {"weights": source} for key, source in weights.items()},
        "datasets": {USER_DATASET: dict(listing.settings)},
        "audit": {
            "title": request.images.resolve().name,
            "data": request.data_arguments,
            "out": str(request.out.resolve()),
            "bases": {name: each.source for name, each in found.items() if each.tuned},
            "tuned_on": {name: each.tuned_on for name, each in found.items()},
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
