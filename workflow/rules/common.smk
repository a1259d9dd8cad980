import shlex
import sys
from pathlib import Path

from samscope.errors import InputError
from samscope.files import fingerprint
from samscope.locks import mark_alive, sign_lock
from samscope.planning.code import code_hash
from samscope.planning.limits import ARTIFACTS, LimitsPlan
from samscope.planning.plan import Plan, conda_env, growing, one_of, settings
from samscope.planning.project import PACKAGE, PROJECT
from samscope.planning.prompting import FORMS, PromptingPlan
from samscope.planning.record import RunRecord
from samscope.planning.scorecard import ScorecardPlan

mark_alive()

# --configfile would be merged over the demo's values, so these load only without it.
if not workflow.config_settings.configfiles and "bundle" not in config:

    configfile: str(PROJECT / "config/config.yaml")


try:
    PLAN = Plan(config)
    LIMITS = LimitsPlan(PLAN)
    PROMPTING = PromptingPlan(PLAN)
except InputError as error:
    raise WorkflowError(str(error)) from None

CONFIG = PLAN.config
RESULTS = PLAN.results
AUDIT = CONFIG.get("audit")
RECORD = RunRecord(PLAN)

# In a conda env, -s keeps out the packages in the user's home folder.
PYTHON = ["python", "-s"] if workflow.deployment_settings.deployment_method else [sys.executable]
LAUNCH = shlex.join([*PYTHON, "-P", str(PACKAGE / "steps/launch.py")])
# Otherwise glibc hands each large tensor back to the system, and faults in the next one.
KEEP_HEAP = "MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000"
# Snakemake counts a machine's GPUs, but gives no job a card. A cluster's scheduler does.
COUNTS_GPUS = "gpu" in workflow.global_resources and not workflow.remote_exec
CARDS = workflow.global_resources["gpu"].value if COUNTS_GPUS else 0
# Rules call these shell functions, which keep paths and the device out of the commands that
# Snakemake compares. So moving the installation, or going on with a CPU, re-runs nothing.
shell.prefix(
    f'set -euo pipefail; step() ({KEEP_HEAP} {LAUNCH} "$@"); '
    f'device_step() (step "$@" --device {CONFIG["device"]} --cards {CARDS}); '
)


def in_report(file, paper, kind):
    caption = f"../report/{paper}.rst"
    labels = {"target": f"{paper}_{{name}}"}
    return report(str(file), caption, category=paper.title(), subcategory=kind, labels=labels)


def table_files(paper):
    stem = RESULTS / f"tables/{paper}_{{name}}"
    markdown = in_report(f"{stem}.md", paper, "Tables")
    return {"csv": f"{stem}.csv", "md": markdown, "tex": f"{stem}.tex"}


def figure_files(paper):
    stem = RESULTS / f"figures/{paper}_{{name}}"
    return {"png": in_report(f"{stem}.png", paper, "Figures"), "pdf": f"{stem}.pdf"}


wildcard_constraints:
    dataset=one_of(PLAN.datasets),
    model=one_of(CONFIG["models"]),
    shard=r"\d+",
