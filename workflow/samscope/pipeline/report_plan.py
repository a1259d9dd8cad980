"""Which tables and figures a run's report shows, and what it says about the run."""

import json
import shlex
from functools import cached_property
from pathlib import Path
from typing import Any

from samscope.core.paths import PACKAGE, PROJECT, without_home
from samscope.papers.registry import ARTIFACTS, PAPERS, paper_number
from samscope.pipeline.plan import Plan
from samscope.pipeline.targets import Targets

TEMPLATE = PACKAGE / "pipeline/report.html.jinja"
# These change no table, so the commands in the report do without them.
_OF_THIS_MACHINE = ("device", "gpus_per_job", "parallel_encoders", "keep_in", "drop")


class ReportPlan:
    """The report of the run that Snakemake's `workflow` has been asked for."""

    def __init__(self, plan: Plan, targets: Targets, workflow: Any) -> None:
        self._plan, self._targets, self._workflow = plan, targets, workflow

    def targets(self) -> list[str]:
        """List the artifacts to show, and the scorecard if all of its tables are among them."""
        claimed = set(self._targets.with_claims)
        return [*self._shown, *["scorecard"] * bool(claimed and claimed <= set(self._shown))]

    @cached_property
    def _shown(self) -> list[str]:
        """List what is built or requested, so that a report never starts days of other work."""
        everything = self._targets.everything()
        wanted = set(self._workflow.dag_settings.targets) or {"all"}
        if "scorecard" in wanted:
            wanted |= set(self._targets.with_claims)
        shown = [
            target
            for target in everything
            if wanted & {"all", "default", target, target.partition("_")[0]}
            or self._is_built(target)
        ]
        return shown or everything

    def _is_built(self, target: str) -> bool:
        files = f"tables/{target}.csv", f"figures/{target}.png"
        return any((self._plan.results / name).exists() for name in files)

    def describe_run(self) -> dict[str, Any]:
        """Return the fields of the report's `Run`."""
        plan, obstacles = self._plan, self._targets.obstacles()
        datasets = {
            target: plan.with_ancestors(ARTIFACTS[target].needs.datasets(plan.config))
            for target in self._shown
        }
        of_papers = {
            x for name in datasets if name.startswith(tuple(PAPERS)) for x in datasets[name]
        }
        return {
            "datasets": datasets,
            "is_generated": not of_papers.isdisjoint(plan.demo_datasets),
            "absent": {
                target: obstacles.get(target, "hasn't been built")
                for target in ARTIFACTS
                if paper_number(target) and target not in datasets
            },
            "flags": self._flags(),
        }

    def _flags(self) -> str:
        """Return the flags that give another command this run's config."""
        given = self._workflow.config_settings
        files = [_shortened(Path(path)) for path in given.configfiles]
        settings = [
            f"{key}={value if isinstance(value, str) else json.dumps(value)}"
            for key, value in given.config.items()
            if key not in _OF_THIS_MACHINE
        ]
        words = [*["--configfile"] * bool(files), *files, *["--config"] * bool(settings), *settings]
        return without_home(shlex.join(["--cores", "all", *words]))

    @staticmethod
    def design() -> str:
        """Return the text that shapes the page but isn't code, for the rule's fingerprint."""
        files = TEMPLATE, PACKAGE / "render/results.css"
        texts = [path.read_text(encoding="utf-8") for path in files]
        return repr([PAPERS, [each.about for each in ARTIFACTS.values()], texts])


def _shortened(path: Path) -> str:
    """Give a config's path as `samscope run` finds it: in this folder, or among the packaged."""
    folder = next((each for each in (Path.cwd(), PROJECT) if path.is_relative_to(each)), None)
    return str(path.relative_to(folder) if folder else path)


def listed_as(target: str) -> dict[str, str]:
    """Return an artifact's labels in Snakemake's report, which sorts them as text."""
    kind, _, number = paper_number(target).partition(" ")
    item = f"{kind} {number.zfill(2) if number.isdigit() else number}" if kind else "Unnumbered"
    return {"item": item, "target": target}
