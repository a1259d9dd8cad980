import re
import sys
from pathlib import Path

from snakemake.jobs import Job

from samscope.core.errors import InputError
from samscope.core.hashing import fingerprint
from samscope.core.locks import hold_shared_lock
from samscope.core.paths import PROJECT
from samscope.papers.artifacts import PUBLISHED, stands_for
from samscope.papers.limits.inputs import computed_on
from samscope.papers.registry import ARTIFACTS
from samscope.pipeline.baselines import TABLES, TAKEN
from samscope.pipeline.commands import Commands, python_command
from samscope.pipeline.config import check_yaml, with_places
from samscope.pipeline.estimate import PlannedJob
from samscope.pipeline.job import RUN_LOCK, stopped_on_bad_input
from samscope.pipeline.plan import Plan, conda_env, one_of
from samscope.pipeline.preflight import report_dry_run, require_data
from samscope.pipeline.prompting_plan import PromptingPlan
from samscope.pipeline.report_plan import ReportPlan, listed_as
from samscope.pipeline.run_log import RunRecord, closing_message
from samscope.pipeline.runner import sign_run_lock
from samscope.pipeline.targets import Targets

hold_shared_lock(RUN_LOCK)
# seeds.smk reads this file again for each later seed, which it adds to the config.
REPEAT = config.pop("_repeat", None)

# --configfile would be merged over the demo's values, so these load only without it.
if not workflow.config_settings.configfiles and "bundle" not in config:

    configfile: str(PROJECT / "config/config.yaml")


def exit_on_input_error(function, *arguments):
    """Stop on a user's mistake with its message and its place in the config, and no traceback."""
    try:
        return function(*arguments)
    except InputError as error:
        given = workflow.config_settings
        message = with_places(str(error), list(map(Path, given.configfiles)), given.config)
        sys.exit(f"samscope: {message}")


def planned_jobs():
    dag, targets = workflow.dag, {
        job: [] for job in workflow.dag.needrun_jobs(exclude_finished=False)
    }
    for artifact in (job for job in targets if job.rule.name in ARTIFACTS):
        for job in dag.bfs(dag.dependencies, artifact, stop=lambda job: job not in targets):
            targets[job].append(artifact.rule.name)
    return [
        PlannedJob(re.sub(r"^seed\d+_", "", job.rule.name), dict(job.wildcards.items()), names)
        for job, names in targets.items()
    ]


def execute_and_summarise(*arguments, execute=workflow.execute, **options):
    execute(*arguments, **options)
    if not report_dry_run(PLAN, planned_jobs()):
        sys.exit(1)


# Snakemake calls none of its handlers in a dry run, which must still list missing data and costs.
if workflow.output_settings.dryrun and REPEAT is None:
    workflow.execute = execute_and_summarise
# Snakemake has no setting that retries only some failures.
Job.restart_times = property(
    lambda job: 0 if any(map(stopped_on_bad_input, job.log)) else job.rule.restart_times
)

for path in workflow.config_settings.configfiles:
    exit_on_input_error(check_yaml, Path(path))
DEPLOYMENT = {method.name.lower() for method in workflow.deployment_settings.deployment_method}
PLAN = exit_on_input_error(Plan, config, REPEAT, "conda" in DEPLOYMENT)
CONFIG, RESULTS, CACHE, RECORD = PLAN.config, PLAN.results, PLAN.cache, RunRecord(PLAN)
SEED = CONFIG["seed"]

PYTHON = exit_on_input_error(python_command, PLAN, DEPLOYMENT)
# Snakemake counts a machine's GPUs, but gives none to a job. A cluster's scheduler does.
GPUS = workflow.global_resources["gpu"].value if "gpu" in workflow.global_resources else "all"
DEVICE = f"--device {CONFIG['device']}" + ("" if workflow.remote_exec else f" --gpus {GPUS}")
# Of the jobs that keep several cores busy. Snakemake gives none more than `--cores`.
CORES = workflow.global_resources["_cores"].value or 8
THREADS = min(max(CORES // CONFIG["parallel_encoders"], 1), 8)

# Each rule's `step` names a function in workflow/samscope/. Its command calls that function with
# the rule's settings and named files.
step = Commands(PYTHON, PLAN.root, DEVICE).step
COMMAND = "{params.job} {params.step} --settings {params.settings:q} {params.files} --log {log:q}"


def reads(target, **outputs):
    """Return an artifact's inputs: these rules' outputs, for the data sets and models in its scope."""
    TARGETS.reads[target] = outputs
    return [
        lambda wildcards: exit_on_input_error(TARGETS.skipped, target),
        unpack(lambda wildcards: TARGETS.rule_inputs(target)),
    ]


def computes(target, query=None, draw=None, **options):
    """Return an artifact's params. Its functions are in papers/<its paper>/analysis/."""
    package = f"samscope.papers.{target.partition('_')[0]}.analysis"
    named = {key: f"{package}.{name}" for key, name in dict(query=query, draw=draw).items() if name}
    builder = "draw_gallery" if not query else "draw_plot" if draw else "build_table"
    return {"about": lambda wildcards: ARTIFACTS[target].about} | step(
        f"papers.steps:{builder}",
        covers=f"{ARTIFACTS[target]!r} {named}",
        target=target,
        names=CONFIG["names"],
        scope=lambda wildcards: TARGETS.scope(target),
        **named | ({"options": options, "bootstrap": BOOTSTRAP} if query else {}),
        **({} if draw else {"stands_for": stands_for(CONFIG)}),
    )


def of_class(address, **settings):
    """Return the params of a step that runs a user's class. Its files are part of the fingerprint."""
    return step(address, entry=PLAN.class_entry, **settings) | {"state": PLAN.class_state}


def with_strategies(address, **settings):
    """Return the params of a step that runs the user's strategies. Their files are fingerprinted."""
    return step(address, strategies=PLAN.strategies, **settings) | {"state": PROMPTING.code_state}


def outputs_of(targets):
    return [file for target in targets for file in getattr(rules, target).output]


def in_report(file, kind):
    """Mark an artifact's file for the page that `--report` writes."""
    return report(
        str(RESULTS / file),
        "../report/artifact.rst",
        category=lambda wildcards, output: Path(output[0]).stem.partition("_")[0].title(),
        subcategory=kind,
        labels=lambda wildcards, output: listed_as(Path(output[0]).stem),
    )


container: CONFIG.get("container") and str(Path(CONFIG["container"]).expanduser())


wildcard_constraints:
    dataset=one_of(PLAN.datasets),
    model=one_of(PLAN.networks),
    shard=r"\d+",
