"""What a plan lacks and what it will download, all told before any job starts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from samscope.core.errors import InputError
from samscope.pipeline.cost import describe_cost
from samscope.pipeline.plan import Plan
from samscope.pipeline.sources import named_paths

# A rule's name and its wildcards.
Job: TypeAlias = tuple[str, Mapping[str, str]]

_WEIGHT_SUFFIXES = (".pth", ".pt", ".pt2", ".safetensors", ".ckpt")


def missing_data(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    problems = [plan.sources[name].problem for name in _values(jobs, "fetch_source", "source")]
    for name in _values(jobs, "import_dataset", "dataset"):
        if (folder := plan.source(name).folder).is_dir() and not plan.source(name).problem:
            absent = [
                path for path in named_paths(plan.datasets[name]) if not (folder / path).exists()
            ]
            problems += [
                f"datasets.{name}: {folder} should hold {path}, but doesn't." for path in absent
            ]
    logged = set(_values(jobs, "describe_prompts", "dataset")) & set(plan.of_kind("pointprompt"))
    if logged and plan.object_counts and not plan.object_counts.is_file():
        problems.append(
            f"prompting.object_counts: {plan.object_counts} is not a file.\n"
            "    Get it from https://github.com/olivesgatech/PointPrompt"
        )
    return list(dict.fromkeys(filter(None, problems)))


def missing_weights(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    return [
        f"models.{name}.weights: {source} doesn't exist. Put the weights there, or give a hub name."
        for name, source in _absent_weights(plan, jobs).items()
        if _is_path(source)
    ]


def downloads(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    sources = (plan.sources[name] for name in _values(jobs, "fetch_source", "source"))
    lines = [f"{each.listing['title']}, into {each.folder}" for each in sources if each.is_due]
    weights = _absent_weights(plan, jobs).items()
    return lines + [
        f"{name}, from {source}, unless it is cached"
        for name, source in weights
        if not _is_path(source)
    ]


def require_data(plan: Plan, jobs: Sequence[Job]) -> None:
    """Weights alone don't stop the run here, since fetching them is its first job."""
    if problems := missing_data(plan, jobs):
        raise InputError(_listed("These are missing:", problems + missing_weights(plan, jobs)))


def report_dry_run(plan: Plan, jobs: Sequence[Job]) -> bool:
    """Gives whether the plan can run."""
    problems = missing_data(plan, jobs) + missing_weights(plan, jobs)
    sections = [
        describe_cost(plan, jobs),
        _listed("The run, or the target `fetch`, downloads:", downloads(plan, jobs)),
        _listed("These are missing:", problems),
    ]
    for section in filter(None, sections):
        print(f"\nsamscope: {section}", flush=True)
    return not problems


def _listed(title: str, items: Sequence[str]) -> str:
    return "\n  - ".join([title, *items]) if items else ""


def _absent_weights(plan: Plan, jobs: Sequence[Job]) -> dict[str, str]:
    sources = {
        name: plan.config["models"][name]["weights"]
        for name in _values(jobs, "fetch_weights", "model")
    }
    return {
        name: source for name, source in sources.items() if not Path(source).expanduser().exists()
    }


def _is_path(source: str) -> bool:
    return (
        source.startswith(("/", ".", "~"))
        or source.endswith(_WEIGHT_SUFFIXES)
        or source.count("/") > 1
    )


def _values(jobs: Sequence[Job], rule: str, wildcard: str) -> list[str]:
    return sorted({wildcards[wildcard] for name, wildcards in jobs if name == rule})
