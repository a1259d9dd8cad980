"""What a plan lacks and what it will download, all told before any job starts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from samscope.core.errors import InputError
from samscope.core.paths import IMAGE_SUFFIXES, walk_files
from samscope.datasets.registry import READERS
from samscope.methods.registry import STRATEGIES
from samscope.models.registry import ENCODER_WORK
from samscope.pipeline.plan import Plan
from samscope.pipeline.sources import named_paths

# A rule's name and its wildcards.
Job: TypeAlias = tuple[str, Mapping[str, str]]

_WEIGHT_SUFFIXES = (".pth", ".pt", ".pt2", ".safetensors", ".ckpt")

# Seconds on two CPU cores. Style is for one image of 512 px and 320 evaluations.
_ENCODE = {"fp32": 7.4, "bf16": 2.5}
_STYLE, _DECODE, _TRAIN = 420, 0.05, 0.23
_FEATURE_MIB = {"fp32": 4, "bf16": 2}
# Guesses, since no file is opened.
_OBJECTS_PER_IMAGE, _IMAGES_IF_UNKNOWN = 3, 400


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
    logged = set(_values(jobs, "compute_prompt_features", "dataset")) & set(
        plan.of_kind("pointprompt")
    )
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


def describe_cost(plan: Plan, jobs: Iterable[tuple[str, Mapping[str, str]]]) -> str:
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
        "cores. What is stored already, bf16 or a GPU makes that less: `samscope bench` "
        "times this machine."
    )


def _cost(
    plan: Plan, rule: str, wildcards: Mapping[str, str], images: Callable[[str], float]
) -> tuple[float, float]:
    """Seconds and MiB."""
    name, prompting = wildcards.get("dataset", ""), plan.config.get("prompting", {})
    precision = plan.config["precision"].replace("auto", "fp32")

    def subjects(dataset: str) -> float:
        is_single = plan.datasets[dataset]["kind"] in (
            "pointprompt",
            "styled_objects",
            "synthetic_trees",
        )
        return images(dataset) * (
            1 if is_single else prompting.get("objects_per_image", _OBJECTS_PER_IMAGE)
        )

    match rule:
        case "embed_images":
            count = images(name) / plan.shard_count(name)
            work = (
                ENCODER_WORK.get(wildcards["model"], ENCODER_WORK["vit_b"]) / ENCODER_WORK["vit_b"]
            )
            return count * work * _ENCODE[precision], count * _FEATURE_MIB[precision]
        case "transfer_style":
            count, settings = images(name) / plan.shard_count(name), plan.datasets[name]
            area = (settings["side"] / 512) ** 2
            return count * area * _STYLE * settings["evaluations"] / 320, count * area * 1.5
        case "score_boxes":
            return subjects(name) / plan.shard_count(name) * _DECODE, 0
        case "search_points":
            tries = 2 * sum(map(len, prompting["point_counts"].values())) + 3
            return subjects(name) * len(STRATEGIES) * tries * _DECODE, 0
        case "finetune_prompt_encoder":
            steps = (
                0.75
                * sum(map(subjects, prompting["datasets"]))
                * prompting["finetuning"]["max_epochs"]
            )
            return steps * _TRAIN, 0
    return 0, 0


def _count_images(plan: Plan, name: str) -> float:
    settings = plan.datasets[name]
    if settings["kind"] == "synthetic_trees":
        return float(
            settings["texture_pairs"] * sum(_count_images(plan, each) for each in settings["masks"])
        )
    if "draws" in settings:
        return float(4 * settings["draws"])
    if "count" in settings:
        return float(
            settings["count"] * 3 * (settings["intensities"] + ("extra_alpha" in settings))
            if "intensities" in settings
            else settings["count"]
        )
    source = plan.source(name)
    count = READERS[settings["kind"]].paper_sizes.get(settings.get("split"), _IMAGES_IF_UNKNOWN)
    if not source.listing and source.folder.is_dir() and settings["kind"] != "pointprompt":
        folders = [split["images"] for split in settings.get("splits", [])] or [
            settings.get("images", ".")
        ]
        files = chain.from_iterable(walk_files(source.folder / folder) for folder in folders)
        count = sum(path.suffix.lower() in IMAGE_SUFFIXES for path in files)
        # Masks that lie among the photos are about half of the files.
        count //= (
            2 if "splits" not in settings and settings.get("images") == settings.get("masks") else 1
        )
    return float(min(count, settings.get("limit", count)))
