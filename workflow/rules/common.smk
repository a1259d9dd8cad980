import atexit
import os
import shlex
import sys
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.locks import hold_shared_lock
from samscope.core.paths import PACKAGE, PROJECT
from samscope.papers.artifacts import PUBLISHED, Chart, Gallery, Plot, Table, published_file
from samscope.papers.limits.inputs import LABELLED, models_on
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.calls import call, named_files
from samscope.pipeline.config import check_yaml, with_lines
from samscope.pipeline.launch import KEEP_HEAP, RUN_LOCK, start_fork_server
from samscope.pipeline.plan import Plan, conda_env, growing, one_of
from samscope.pipeline.preflight import report_dry_run, require_data
from samscope.pipeline.prompting_plan import PromptingPlan
from samscope.pipeline.run_log import ProgressFilter, RunRecord, closing_message
from samscope.pipeline.runner import sign_run_lock
from samscope.pipeline.targets import Targets

hold_shared_lock(RUN_LOCK)

# --configfile would be merged over the demo's values, so these load only without it.
if not workflow.config_settings.configfiles and "bundle" not in config:

    configfile: str(PROJECT / "config/config.yaml")


def exit_on_input_error(function, *arguments):
    """Stop on a user's mistake with its message and its line in the config, and no traceback."""
    try:
        return function(*arguments)
    except InputError as error:
        files = list(map(Path, workflow.config_settings.configfiles))
        sys.exit(f"samscope: {with_lines(str(error), files)}")


def planned_jobs():
    jobs = workflow.dag.needrun_jobs(exclude_finished=False)
    return [(job.rule.name, dict(job.wildcards.items())) for job in jobs]


def prepare_jobs():
    """Start the fork server, if this machine's own Python is to run enough jobs to gain by it."""
    jobs = list(workflow.dag.needrun_jobs())
    if len(jobs) >= 20 and workflow.local_exec and not USES_CONDA:
        start_fork_server(with_torch=any(job.rule.shellcmd == DEVICE_STEP for job in jobs))


def announce_results():
    outputs = [path for job in workflow.dag.jobs for path in job.output]
    logger.info(closing_message(RESULTS, map(str, outputs)))
    PROGRESS.has_ended = True


@atexit.register
def finish_dry_run():
    """End a dry run with its summary, for which Snakemake has no hook."""
    if workflow.dryrun and workflow.dag and not report_dry_run(PLAN, planned_jobs()):
        os._exit(1)  # Nothing else can set the status this late.


for path in workflow.config_settings.configfiles:
    exit_on_input_error(check_yaml, Path(path))
PLAN = exit_on_input_error(Plan, config)

CONFIG = PLAN.config
SEED = CONFIG["seed"]
RESULTS = PLAN.results
# Costly results, by content. No rule declares them, so Snakemake never deletes them.
CACHE = RESULTS / "store"
RECORD = RunRecord(PLAN)

# The terminal gets one line a job, unless more is asked for. Snakemake's log file keeps the rest.
PROGRESS = ProgressFilter()
OUTPUT = workflow.output_settings
if workflow.is_main_process and not (OUTPUT.dryrun or OUTPUT.verbose or OUTPUT.printshellcmds):
    for handler in logger.handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(PROGRESS)

USES_CONDA = bool(workflow.deployment_settings.deployment_method)
# In a conda env, -s keeps out the packages in the user's home folder.
PYTHON = ["python", "-s"] if USES_CONDA else [sys.executable]
LAUNCH = shlex.join([*PYTHON, "-P", str(PACKAGE / "pipeline/launch.py")])
VARIABLES = " ".join(f"{name}={value}" for name, value in KEEP_HEAP.items())
# Snakemake counts a machine's GPUs, but gives none to a job. A cluster's scheduler does.
GPUS = workflow.global_resources["gpu"].value if "gpu" in workflow.global_resources else "all"
GPU_FLAG = "" if workflow.remote_exec else f"--gpus {GPUS}"
# Rules call these shell functions, which keep paths and the device out of the commands that
# Snakemake compares. So moving the installation, or going on with a CPU, re-runs nothing.
shell.prefix(
    f'set -euo pipefail; step() ({VARIABLES} {LAUNCH} "$@"); '
    f'device_step() (step "$@" --device {CONFIG["device"]} {GPU_FLAG}); '
)
STEP = "step --log {log:q} --call {params.call:q} {params.files}"
DEVICE_STEP = f"device_{STEP}"


def in_report(file, kind):
    """Mark an artifact's file for the page that `--report` writes."""
    return report(
        str(RESULTS / file),
        "../report/artifact.rst",
        category=lambda wildcards: wildcards.target.partition("_")[0].title(),
        subcategory=kind,
        labels={"target": "{target}"},
    )


wildcard_constraints:
    dataset=one_of(PLAN.datasets),
    model=one_of(CONFIG["models"]),
    shard=r"\d+",
