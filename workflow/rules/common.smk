import shlex
import sys

from samscope.errors import InputError
from samscope.planning.code import code_hash
from samscope.planning.limits import ARTIFACTS, LimitsPlan
from samscope.planning.plan import Plan, conda_env, one_of, settings
from samscope.planning.project import PACKAGE, PROJECT
from samscope.planning.prompting import FORMS, PromptingPlan
from samscope.planning.record import record_run

# --configfile would be merged over the demo's values, so these load only without it.
if not workflow.config_settings.configfiles:

    configfile: str(PROJECT / "config/config.yaml")


try:
    PLAN = Plan(config)
    LIMITS = LimitsPlan(PLAN)
    PROMPTING = PromptingPlan(PLAN)
except InputError as error:
    raise WorkflowError(str(error)) from None

CONFIG = PLAN.config
RESULTS = PLAN.results

# Rules run `step NAME ...`. As a shell function it keeps this machine's paths out of the
# commands that Snakemake compares, so moving the installation re-runs nothing.
PYTHON = "python" if workflow.deployment_settings.deployment_method else sys.executable
LAUNCH = shlex.join([PYTHON, "-P", str(PACKAGE / "steps/launch.py")])
# Otherwise glibc hands each large tensor back to the system, and faults in the next one.
KEEP_HEAP = "MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000"
shell.prefix(f'set -euo pipefail; step() ({KEEP_HEAP} {LAUNCH} "$@"); ')


wildcard_constraints:
    dataset=one_of(PLAN.datasets),
    model=one_of(CONFIG["models"]),
    shard=r"\d+",
