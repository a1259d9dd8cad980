"""What a run lacks, downloads and costs, which is worked out before any job starts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from samscope.core.errors import InputError
from samscope.core.paths import IMAGE_SUFFIXES, walk_files
from samscope.core.user_code import address_problem
from samscope.datasets.registry import READERS
from samscope.methods.registry import STRATEGIES
from samscope.models.registry import ENCODER_WORK
from samscope.pipeline.plan import Plan, Source, named_paths

# A rule's name and its wildcards.
Job: TypeAlias = tuple[str, Mapping[str, str]]

_WEIGHT_SUFFIXES = (".pth", ".pt", ".pt2", ".safetensors", ".ckpt")

# Seconds on two CPU cores. Style is for one image of 512 px and 320 evaluations.
_ENCODE = {"fp32": 7.4, "bf16": 2.5}
_STYLE, _DECODE, _TRAIN = 420, 0.05, 0.23
_FEATURE_MIB = {"fp32": 4, "bf16": 2}
# Guesses, since no file is opened.
_OBJECTS_PER_IMAGE, _IMAGES_IF_UNKNOWN, _SUITE_IMAGES = 3, 400, 10


def missing_data(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    """List the data that the jobs need but can't download, with directions."""
    problems = [source.problem for source in _sources(plan, jobs)]
    for name in _values(jobs, "import_dataset", "dataset"):
        if (folder := plan.source(name).folder).is_dir() and not plan.source(name).problem:
            absent = [
                path for path in named_paths(plan.datasets[name]) if not (folder / path).exists()
            ]
            problems += [
                f"datasets.{name}: {folder} should hold {path}, but doesn't." for path in absent
            ]
    described = _values(jobs, "compute_prompt_features", "dataset")
    logged = set(described) & set(plan.of_kind("pointprompt"))
    if logged and plan.object_counts and not plan.object_counts.is_file():
        problems.append(
            f"prompting.object_counts: {plan.object_counts} is not a file.\n"
            "    Get it from https://github.com/olivesgatech/PointPrompt"
        )
    return list(dict.fromkeys(filter(None, [*problems, *_missing_code(plan, jobs)])))


def _missing_code(plan: Plan, jobs: Sequence[Job]) -> Iterator[str]:
    """List the users' classes, strategies and conda envs that the jobs need but can't have."""
    used = {wildcards.get("model") for rule, wildcards in jobs if "class" in rule}
    classes = {name: entry for name, entry in plan.classes.items() if name in used}
    addresses = {f"models.{name}.class": entry["class"] for name, entry in classes.items()}
    if any(rule == "check_strategies" for rule, _ in jobs):
        addresses |= {f"prompting.strategies.{name}": x for name, x in plan.strategies.items()}
    yield from (f"{key}: {why}" for key, x in addresses.items() if (why := address_problem(x)))
    for name, env in ((name, x["conda"]) for name, x in classes.items() if "conda" in x):
        if env.endswith((".yaml", ".yml")) and not Path(env).expanduser().is_file():
            yield f"models.{name}.conda: {env} doesn't exist."
        elif not plan.uses_conda:
            yield f"models.{name}.conda: Snakemake uses the env only if you add `--sdm conda`."


def missing_weights(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    """List the local weights that the jobs need but that don't exist."""
    return [
        f"models.{name}.weights: {source} doesn't exist. Put the weights there, or give a hub name."
        for name, source in _absent_weights(plan, jobs).items()
        if _is_path(source)
    ]


def downloads(plan: Plan, jobs: Sequence[Job]) -> list[str]:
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


def require_data(plan: Plan, jobs: Sequence[Job]) -> None:
    """Refuse to start without the data. Missing weights alone are left to the first job."""
    if problems := missing_data(plan, jobs):
        raise InputError(_listed("These are missing:", problems + missing_weights(plan, jobs)))


def report_dry_run(plan: Plan, jobs: Sequence[Job]) -> bool:
    """Print the plan's data, downloads and cost, and return whether it can run."""
    problems = missing_data(plan, jobs) + missing_weights(plan, jobs)
    used = _datasets(plan, jobs)
    sections = [
        f"The jobs use these data sets: {', '.join(used)}." if used else "",
        _listed("These are missing:", problems),
        _listed("The run, or the target `fetch`, downloads:", downloads(plan, jobs)),
        describe_cost(plan, jobs),
    ]
    for section in filter(None, sections):
        print(f"\nsamscope: {section}", flush=True)
    return not problems


def _datasets(plan: Plan, jobs: Sequence[Job]) -> list[str]:
    used = {wildcards.get("dataset") for _, wildcards in jobs}
    return [name for name in plan.datasets if name in used]


def _sources(plan: Plan, jobs: Sequence[Job]) -> list[Source]:
    """List the raw folders that the jobs fetch, each as a data set of these jobs reads it."""
    readers = [name for name in _datasets(plan, jobs) if name in plan.raw_datasets]
    sources = plan.sources | {each.name: each for each in map(plan.source, reversed(readers))}
    return [sources[name] for name in _values(jobs, "fetch_source", "folder")]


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


def describe_cost(plan: Plan, jobs: Sequence[Job]) -> str:
    """Estimate the jobs' disk space and time, in a sentence."""
    images = cache(partial(_count_images, plan))
    costs = [_cost(plan, rule, wildcards, images) for rule, wildcards in jobs]
    hours, gib = sum(each[0] for each in costs) / 3600, sum(each[1] for each in costs) / 1024
    if not hours:
        return ""
    time, disk = (
        f"{value:,.0f}" if value >= 10 else f"{max(value, 0.1):.1f}" for value in (hours, gib)
    )
    return (
        f"Expect roughly {disk} GiB of disk beside data and weights, and {time} hours on two CPU "
        "cores. What is cached already, bf16 or a GPU makes that less: `samscope bench` "
        "times this machine."
    )


def _cost(
    plan: Plan, rule: str, wildcards: Mapping[str, str], images: Callable[[str], float]
) -> tuple[float, float]:
    """Estimate one job's seconds and MiB."""
    name, prompting = wildcards.get("dataset", ""), plan.config.get("prompting", {})
    chosen = plan.datasets.get(name, {}).get("precision", plan.config["precision"])
    precision = chosen.replace("auto", "fp32")

    def objects(dataset: str) -> float:
        if dataset in plan.of_kind("pointprompt", "styled_objects", "synthetic_trees"):
            return images(dataset)
        return images(dataset) * prompting.get("objects_per_image", _OBJECTS_PER_IMAGE)

    def encoding() -> float:
        vit_b = ENCODER_WORK["vit_b"]
        return _ENCODE[precision] * ENCODER_WORK.get(wildcards["model"], vit_b) / vit_b

    match rule:
        case "embed_images":
            count = images(name) / plan.shard_count(name)
            return count * encoding(), count * _FEATURE_MIB[precision]
        case "evaluate_stages":
            count, steps = (plan.config["limits"]["stage_fitting"][x] for x in ("images", "steps"))
            return 5 * count * encoding() + 2 * steps * _TRAIN, 6 * count * _FEATURE_MIB[precision]
        case "transfer_style":
            count, settings = images(name) / plan.shard_count(name), plan.datasets[name]
            area = (settings["side"] / 512) ** 2
            return count * area * _STYLE * settings["evaluations"] / 320, count * area * 1.5
        case "score_boxes":
            return objects(name) / plan.shard_count(name) * _DECODE, 0
        case "search_points":
            tries = 2 * sum(map(len, prompting["point_counts"].values())) + 3
            return objects(name) * len(STRATEGIES) * tries * _DECODE, 0
        case "finetune_prompt_encoder":
            trained_on = 0.75 * sum(map(objects, prompting["datasets"]))
            return trained_on * prompting["finetuning"]["max_epochs"] * _TRAIN, 0
    return 0, 0


def _count_images(plan: Plan, name: str) -> float:
    settings = plan.datasets[name]
    if settings["kind"] == "synthetic_trees":
        masks = sum(_count_images(plan, each) for each in settings["masks"])
        return settings["texture_pairs"] * masks
    if settings["kind"] == "lattices":  # Six patterns and contrasts, with nine to an image.
        return settings["draws"] * len(settings["widths"]) * len(settings["gaps"]) * 6 / 9
    if settings["kind"] == "magnified_crops":
        return 2 * settings["count"] * len(settings["objects"])
    if settings["kind"] == "benchmark_suite":
        return _SUITE_IMAGES
    if "draws" in settings:
        return 4 * settings["draws"]
    if "intensities" in settings:  # Each object has three composites.
        return 3 * settings["count"] * (settings["intensities"] + ("extra_alpha" in settings))
    if "count" in settings:
        return settings["count"]
    source = plan.source(name)
    count = READERS[settings["kind"]].paper_sizes.get(settings.get("split"), _IMAGES_IF_UNKNOWN)
    if not source.listing and source.folder.is_dir() and settings["kind"] != "pointprompt":
        folders = [split.get("images", ".") for split in settings.get("splits", [settings])]
        files = chain.from_iterable(walk_files(source.folder / folder) for folder in folders)
        count = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in files)
        # Masks that lie among the photos are about half of the files.
        if "splits" not in settings and settings.get("images") == settings.get("masks"):
            count //= 2
    return min(count, settings.get("limit", count))
