import atexit
import os
import shlex
import sys
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.pipeline.run_lock import mark_alive, sign_lock
from samscope.core.paths import PACKAGE, PROJECT
from samscope.papers.artifacts import Chart, Gallery, Plot, Table
from samscope.papers.limits.inputs import LABELLED, models_on
from samscope.papers.artifacts import PUBLISHED, published_file
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.calls import call, named_files
from samscope.pipeline.config import check_text, with_lines
from samscope.pipeline.plan import Plan, conda_env, growing, one_of
from samscope.pipeline.preflight import report_dry_run, require_data
from samscope.pipeline.prompting_plan import PromptingPlan
from samscope.pipeline.run_record import RunRecord
from samscope.pipeline.targets import Targets

mark_alive()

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


@atexit.register
def finish_dry_run():
    """Snakemake has no hook for a dry run, and only `_exit` can set the status this late."""
    if workflow.dryrun and workflow.dag and not report_dry_run(PLAN, planned_jobs()):
        os._exit(1)


for path in workflow.config_settings.configfiles:
    exit_on_input_error(check_text, Path(path))
PLAN = exit_on_input_error(Plan, config)

CONFIG = PLAN.config
SEED = CONFIG["seed"]
RESULTS = PLAN.results
# Costly results, by content. No rule declares them, so Snakemake never deletes them.
CACHE = RESULTS / "store"
RECORD = RunRecord(PLAN)

# In a conda env, -s keeps out the packages in the user's home folder.
PYTHON = ["python", "-s"] if workflow.deployment_settings.deployment_method else [sys.executable]
LAUNCH = shlex.join([*PYTHON, "-P", str(PACKAGE / "pipeline/launch.py")])
# Otherwise glibc hands each large tensor back to the system, and faults in the next one.
KEEP_HEAP = "MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000"
# Snakemake counts a machine's GPUs, but gives no job a card. A cluster's scheduler does.
GPUS = workflow.global_resources["gpu"].value if "gpu" in workflow.global_resources else "all"
CARDS = "" if workflow.remote_exec else f"--cards {GPUS}"
# Rules call these shell functions, which keep paths and the device out of the commands that
# Snakemake compares. So moving the installation, or going on with a CPU, re-runs nothing.
shell.prefix(
    f'set -euo pipefail; step() ({KEEP_HEAP} {LAUNCH} "$@"); '
    f'device_step() (step "$@" --device {CONFIG["device"]} {CARDS}); '
)
STEP = "step --log {log:q} --call {params.call:q} {params.files}"
DEVICE_STEP = f"device_{STEP}"


def in_report(file, kind):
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
