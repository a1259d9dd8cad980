"""What a run lacks and downloads, which is worked out before any job starts."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from samscope.core.errors import InputError
from samscope.core.user_code import address_problem
from samscope.datasets.registry import READERS
from samscope.pipeline.estimate import PlannedJob, describe_cost
from samscope.pipeline.plan import Plan, Source, named_paths

_WEIGHT_SUFFIXES = (".pth", ".pt", ".pt2", ".safetensors", ".ckpt")


def missing_data(plan: Plan, jobs: Sequence[PlannedJob]) -> list[str]:
    """List the data that the jobs need but can't download, with directions."""
    problems = [source.problem for source in _sources(plan, jobs)]
    for name in _values(jobs, "import_dataset", "dataset"):
        folder = plan.source(name).folder
        problems += [
            f"datasets.{name}: {folder} should hold {path}, but doesn't."
            for path in _absent_paths(plan, name)
        ]
    described = _values(jobs, "compute_prompt_features", "dataset")
    logged = set(described) & set(plan.of_kind("pointprompt"))
    if logged and plan.object_counts and not plan.object_counts.is_file():
        problems.append(
            f"prompting.object_counts: {plan.object_counts} is not a file.\n"
            "    Get it from https://github.com/olivesgatech/PointPrompt"
        )
    return list(dict.fromkeys(filter(None, [*problems, *_missing_code(plan, jobs)])))


def _absent_paths(plan: Plan, name: str) -> list[str]:
    """List what a data set needs from its raw folder and doesn't find, if that folder is there."""
    settings, source = plan.datasets[name], plan.source(name)
    if source.problem or not source.folder.is_dir():
        return []
    absent = [path for path in named_paths(settings) if not (source.folder / path).exists()]
    own = READERS[settings["kind"]].holds.format(**settings)
    return absent + [own] * (not _holds(source.folder, Path(own).parts))


def _holds(folder: Path, parts: Sequence[str]) -> bool:
    """Look for a path, however its parts are capitalised and spaced, as PointPrompt's vary."""

    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold())

    children = (child for child in folder.glob("*") if plain(child.name) == plain(parts[0]))
    return not parts or any(_holds(child, parts[1:]) for child in children)


def _advice(plan: Plan, jobs: Sequence[PlannedJob]) -> str:
    """Give the setting that leaves the missing data sets out, if lists name them all."""
    needed = _values(jobs, "import_dataset", "dataset")
    lacking = {name for name in needed if plan.source(name).problem or _absent_paths(plan, name)}
    changes = {name: _without(plan, name, lacking) for name in ("limits", "prompting")}
    listed = (plan.config[name][key] for name, keys in changes.items() for key in keys)
    if not lacking or lacking == set(needed) or lacking.difference(*listed):
        return ""
    words = [shlex.quote(f"{name}={json.dumps(keys)}") for name, keys in changes.items() if keys]
    return f"\nTo go on with the data sets at hand, add: --config {' '.join(words)}"


def _without(plan: Plan, section: str, lacking: Collection[str]) -> dict[str, list[str]]:
    """Return each of a section's lists that names a lacking data set, without those."""
    lists = {key: x for key, x in plan.config.get(section, {}).items() if isinstance(x, list)}
    kept = {key: [name for name in names if name not in lacking] for key, names in lists.items()}
    return {key: names for key, names in kept.items() if names != lists[key]}


def _missing_code(plan: Plan, jobs: Sequence[PlannedJob]) -> Iterator[str]:
    """List the users' classes, strategies and conda envs that the jobs need but can't have."""
    used = {job.wildcards.get("model") for job in jobs if "class" in job.rule}
    classes = {name: entry for name, entry in plan.classes.items() if name in used}
    addresses = {f"models.{name}.class": entry["class"] for name, entry in classes.items()}
    if any(job.rule == "check_strategies" for job in jobs):
        addresses |= {f"prompting.strategies.{name}": x for name, x in plan.strategies.items()}
    yield from (f"{key}: {why}" for key, x in addresses.items() if (why := address_problem(x)))
    for name, env in ((name, x["conda"]) for name, x in classes.items() if "conda" in x):
        if env.endswith((".yaml", ".yml")) and not Path(env).expanduser().is_file():
            yield f"models.{name}.conda: {env} doesn't exist."
        elif not plan.uses_conda:
            yield f"models.{name}.conda: Snakemake uses the env only if you add `--sdm conda`."


def missing_weights(plan: Plan, jobs: Sequence[PlannedJob]) -> list[str]:
    """List the local weights that the jobs need but that don't exist."""
    return [
        f"models.{name}.weights: {source} doesn't exist. Put the weights there, or give a hub name."
        for name, source in _absent_weights(plan, jobs).items()
        if _is_path(source)
    ]


def downloads(plan: Plan, jobs: Sequence[PlannedJob]) -> list[str]:
    """List the data sets and weights that the jobs will download."""
    sources = _sources(plan, jobs)
    lines = [
        f"{each.listing['title']}, into {each.folder}" for each in sources if each.needs_download
    ]
    weights = _absent_weights(plan, jobs).items()
    return lines + [
        f"{name}, from {source}, unless it is cached"
        for name, source in weights
        if not _is_path(source)
    ]


def require_data(plan: Plan, jobs: Sequence[PlannedJob]) -> None:
    """Refuse to start without the data. Missing weights alone are left to the first job."""
    if problems := missing_data(plan, jobs):
        missing = _listed("These are missing:", problems + missing_weights(plan, jobs))
        raise InputError(missing + _advice(plan, jobs))


def report_dry_run(plan: Plan, jobs: Sequence[PlannedJob]) -> bool:
    """Print the plan's data, downloads and cost, and return whether it can run."""
    problems = missing_data(plan, jobs) + missing_weights(plan, jobs)
    used = _datasets(plan, jobs)
    sections = [
        f"The jobs use these data sets: {', '.join(used)}." if used else "",
        _listed("These are missing:", problems) + _advice(plan, jobs),
        _listed("The run, or the target `fetch`, downloads:", downloads(plan, jobs)),
        describe_cost(plan, jobs),
    ]
    for section in filter(None, sections):
        print(f"\nsamscope: {section}", flush=True)
    return not problems


def _datasets(plan: Plan, jobs: Sequence[PlannedJob]) -> list[str]:
    used = {job.wildcards.get("dataset") for job in jobs}
    return [name for name in plan.datasets if name in used]


def _sources(plan: Plan, jobs: Sequence[PlannedJob]) -> list[Source]:
    """List the raw folders that the jobs fetch, each as a data set of these jobs reads it."""
    readers = [name for name in _datasets(plan, jobs) if name in plan.raw_datasets]
    sources = plan.sources | {each.name: each for each in map(plan.source, reversed(readers))}
    return [sources[name] for name in _values(jobs, "fetch_source", "folder")]


def _listed(title: str, items: Sequence[str]) -> str:
    return "\n  - ".join([title, *items]) if items else ""


def _absent_weights(plan: Plan, jobs: Sequence[PlannedJob]) -> dict[str, str]:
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
        or (source.count("/") != 1 and not source.startswith("torchvision:"))
    )


def _values(jobs: Sequence[PlannedJob], rule: str, wildcard: str) -> list[str]:
    return sorted({job.wildcards[wildcard] for job in jobs if job.rule == rule})
