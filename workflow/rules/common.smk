import shlex
import sys
from pathlib import Path

from samscope.errors import InputError
from samscope.locks import mark_alive
from samscope.planning.code import code_hash
from samscope.planning.limits import ARTIFACTS, LimitsPlan
from samscope.planning.plan import Plan, conda_env, growing, one_of, settings
from samscope.planning.project import PACKAGE, PROJECT
from samscope.planning.prompting import FORMS, PromptingPlan
from samscope.planning.record import record_run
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

# Rules run `step NAME ...`. As a shell function it keeps this machine's paths out of the
# commands that Snakemake compares, so moving the installation re-runs nothing.
PYTHON = "python" if workflow.deployment_settings.deployment_method else sys.executable
LAUNCH = shlex.join([PYTHON, "-P", str(PACKAGE / "steps/launch.py")])
# Otherwise glibc hands each large tensor back to the system, and faults in the next one.
KEEP_HEAP = "MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000"
# Snakemake counts a machine's GPUs, but gives no job a card. A cluster's scheduler does.
COUNTS_GPUS = "gpu" in workflow.global_resources and not workflow.remote_exec
CARDS = workflow.global_resources["gpu"].value if COUNTS_GPUS else 0
shell.prefix(f'set -euo pipefail; step() (SAMSCOPE_LOCAL_GPUS={CARDS} {KEEP_HEAP} {LAUNCH} "$@"); ')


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
